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
	"github.com/sandbox/sandbox/internal/wire"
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

// desktopCommand gives cmd the flags of all that need a running sandbox, and
// returns the function that gets one.
func (a *app) desktopCommand(cmd *cobra.Command) func(context.Context) (*sandbox.Manager, string, wire.Opener, error) {
	var opts upOptions
	a.nameFlag(cmd, 0)
	trustFlag(cmd, &opts.trust)
	return func(ctx context.Context) (*sandbox.Manager, string, wire.Opener, error) {
		m, target, err := a.target(nil)
		if err != nil {
			return nil, "", nil, err
		}
		up, err := opts.resolve(a)
		if err != nil {
			return nil, "", nil, err
		}
		open, err := m.ConnectDesktop(ctx, &target, up)
		return m, target.Name, open, err
	}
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
	connect := a.desktopCommand(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, name, _, err := connect(cmd.Context())
		if err != nil {
			return err
		}
		links, err := m.View(cmd.Context(), name)
		if err != nil {
			return err
		}
		link := links.Control
		if viewOnly {
			link = links.ViewOnly
		}
		if onlyPrint {
			a.ui.Resultf("%s", link)
		} else {
			a.showInBrowser(link)
		}
		return nil
	}
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the link instead")
	cmd.Flags().BoolVar(&viewOnly, "view-only", false, "use a link that can only watch")
	return cmd
}

// showInBrowser gives the link too, since there is no telling whether a window has opened.
func (a *app) showInBrowser(link string) {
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
	a.ui.Resultf("%s", link)
}

func newScreenshotCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "screenshot FILE",
		Short:   "Save the screen as a PNG",
		Long:    `Save the screen as a PNG on the host, or with "-" print it. It has no pointer.`,
		Example: "  sandbox desktop screenshot screen.png\n  sandbox desktop screenshot - | base64",
		Args:    between(1, 1),
	}
	connect := a.desktopCommand(cmd)
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"png"}, cobra.ShellCompDirectiveFilterFileExt)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file := args[0]
		switch extension := strings.ToLower(filepath.Ext(file)); {
		case file == "-" && ui.IsTerminal(a.ui.Out):
			return hint.With(usageError{errors.New("a terminal cannot show a PNG")}, "name a file, or redirect the output")
		case extension != "" && extension != ".png":
			return hint.With(usagef("a screenshot is a PNG, and %q is no name for one", file), "end the name in .png")
		}
		_, _, open, err := connect(cmd.Context())
		if err != nil {
			return err
		}
		screen, err := desktop.Screenshot(cmd.Context(), open)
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
	}
	return cmd
}
