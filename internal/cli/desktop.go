package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newDesktopCmd(a *app) *cobra.Command {
	cmd := group("desktop", "See and work a sandbox's desktop",
		newDesktopOpenCmd(a), newScreenshotCmd(a),
		newClickCmd(a), newMoveCmd(a), newDragCmd(a), newScrollCmd(a), newTypeCmd(a), newKeyCmd(a))
	cmd.GroupID = groupDaily
	cmd.Long = `See and work the desktop of a sandbox that was made with --profile desktop.

X and Y are pixels from the top left of a screenshot. Programs that are started
with "sandbox exec" appear on the desktop.`
	cmd.Example = `  sandbox up --profile desktop
  sandbox exec -d -- chromium
  sandbox desktop key ctrl+l
  sandbox desktop screenshot screen.png`
	return cmd
}

func newDesktopOpenCmd(a *app) *cobra.Command {
	var onlyPrint, viewOnly bool
	cmd := &cobra.Command{
		Use:   "open",
		Short: "Show the desktop in your browser",
		Long: `Show the desktop in your browser, or in $BROWSER.

The link works on this machine, until the sandbox stops or is suspended.`,
		Example: "  sandbox desktop open\n  sandbox desktop open --view-only --print",
		Args:    between(0, 0),
	}
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the link instead")
	cmd.Flags().BoolVar(&viewOnly, "view-only", false, "use a link that can only watch")
	a.trustFlag(cmd)
	return a.onSandbox(cmd, func(ctx context.Context, s *sandbox.Sandbox, _ []string) error {
		links, err := s.View(ctx)
		if viewOnly {
			links.Control = links.ViewOnly
		}
		if err == nil {
			a.showLink(links.Control, onlyPrint)
		}
		return err
	})
}

// showLink prints a link even after opening it, since there is no telling whether a window has appeared.
func (a *app) showLink(link string, onlyPrint bool) {
	if !onlyPrint {
		a.openInBrowser(link)
	}
	if a.json.isOn {
		a.ui.Notef("%s", link)
	} else {
		a.ui.Resultf("%s", link)
	}
}

func (a *app) openInBrowser(link string) {
	first, _, _ := strings.Cut(os.Getenv("BROWSER"), ":")
	args := strings.Fields(strings.ReplaceAll(first, "%s", ""))
	if len(args) == 0 {
		args = []string{"xdg-open"}
	}
	browser := exec.Command(args[0], append(args[1:], link)...)
	browser.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := browser.Start(); err != nil {
		a.ui.Warnf("could not start a browser (%v), so open this link yourself:", err)
	} else {
		a.ui.Notef("If your browser has not opened, use this link:")
	}
}

func newScreenshotCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "screenshot FILE",
		Short:   "Save the screen as a PNG",
		Long:    `Save the screen as a PNG on the host, or with "-" print it. It has no pointer.`,
		Example: "  sandbox desktop screenshot screen.png\n  sandbox desktop screenshot - | base64",
		Args:    between(1, 1),
	}
	a.trustFlag(cmd)
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"png"}, cobra.ShellCompDirectiveFilterFileExt)
	return a.onSandbox(cmd, func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		file := args[0]
		switch extension := strings.ToLower(filepath.Ext(file)); {
		case file == "-" && ui.IsTerminal(a.ui.Out):
			return hint.With(usageError(errors.New("a terminal cannot show a PNG")), "name a file, or redirect the output")
		case extension != "" && extension != ".png":
			return hint.With(usagef("a screenshot is a PNG, and %q is no name for one", file), "end the name in .png")
		}
		open, err := s.ConnectDesktop(ctx)
		if err != nil {
			return err
		}
		screen, err := desktop.Screenshot(ctx, open)
		if err != nil {
			return err
		}
		var png bytes.Buffer
		if err := desktop.WritePNG(&png, screen); err != nil {
			return err
		}
		if file == "-" {
			_, err = png.WriteTo(a.ui.Out)
		} else if err = os.WriteFile(file, png.Bytes(), 0o666); err != nil {
			err = hint.With(fmt.Errorf("save the screenshot: %w", err), "name a file in a folder that you can write to")
		}
		return err
	})
}
