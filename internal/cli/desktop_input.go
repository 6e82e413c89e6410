package cli

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
)

// gestureCommand sets cmd up to perform the gesture that read parses from its arguments.
func (a *app) gestureCommand(cmd *cobra.Command, read func(args []string) (wire.Gesture, error)) *cobra.Command {
	a.trustFlag(cmd)
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		gesture, err := read(args)
		if err != nil {
			return usageError(err)
		}
		open, err := s.ConnectDesktop(ctx)
		if err == nil {
			err = desktop.Do(ctx, open, gesture)
		}
		if err == nil {
			asJSON(a, sandboxInfo{s.Name()})
		}
		return err
	})
}

// parsePoint reads X and Y. Without them it returns nil: wherever the pointer is.
func parsePoint(args []string) (*wire.Point, error) {
	if len(args) == 0 {
		return nil, nil
	}
	x, badX := strconv.ParseUint(args[0], 10, 16)
	y, badY := strconv.ParseUint(args[len(args)-1], 10, 16)
	if len(args) != 2 || badX != nil || badY != nil {
		return nil, hint.With(fmt.Errorf("%.40q is no point", args), "give two whole numbers of pixels, as in 640 400")
	}
	return &wire.Point{X: int(x), Y: int(y)}, nil
}

func holdFlag(cmd *cobra.Command, hold *string) {
	cmd.Flags().StringVar(hold, "hold", "", "keep `KEYS` pressed meanwhile, as in ctrl+shift")
	_ = cmd.RegisterFlagCompletionFunc("hold", cobra.FixedCompletions([]string{"ctrl", "shift", "alt", "super"}, cobra.ShellCompDirectiveNoFileComp))
}

func newClickCmd(a *app) *cobra.Command {
	var button, hold string
	var count int
	cmd := &cobra.Command{
		Use:     "click [X Y]",
		Short:   "Click at a point, or where the pointer is",
		Example: "  sandbox desktop click 640 400\n  sandbox desktop click 40 80 --count 2\n  sandbox desktop click --button right",
		Args:    between(0, 2),
	}
	choiceFlag(cmd, &button, "button", "the button", desktop.Buttons)
	cmd.Flags().IntVar(&count, "count", 1, "how many times")
	holdFlag(cmd, &hold)
	return a.gestureCommand(cmd, func(args []string) (wire.Gesture, error) {
		at, err := parsePoint(args)
		if err != nil {
			return wire.Gesture{}, err
		}
		return desktop.Click(at, button, count, hold)
	})
}

func newMoveCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "move X Y", Short: "Move the pointer", Example: "  sandbox desktop move 640 400", Args: between(2, 2)}
	return a.gestureCommand(cmd, func(args []string) (wire.Gesture, error) {
		to, err := parsePoint(args)
		if err != nil {
			return wire.Gesture{}, err
		}
		return desktop.Move(*to), nil
	})
}

func newDragCmd(a *app) *cobra.Command {
	var button, hold string
	cmd := &cobra.Command{
		Use:     "drag X Y TO-X TO-Y",
		Short:   "Press at one point and let go at another",
		Example: "  sandbox desktop drag 300 120 700 400",
		Args:    between(4, 4),
	}
	choiceFlag(cmd, &button, "button", "the button", desktop.Buttons)
	holdFlag(cmd, &hold)
	return a.gestureCommand(cmd, func(args []string) (wire.Gesture, error) {
		from, err := parsePoint(args[:2])
		if err != nil {
			return wire.Gesture{}, err
		}
		to, err := parsePoint(args[2:])
		if err != nil {
			return wire.Gesture{}, err
		}
		return desktop.Drag(*from, *to, button, hold)
	})
}

func newScrollCmd(a *app) *cobra.Command {
	var hold string
	var notches int
	cmd := &cobra.Command{
		Use:     "scroll up|down|left|right [X Y]",
		Short:   "Turn the wheel at a point, or where the pointer is",
		Example: "  sandbox desktop scroll down\n  sandbox desktop scroll up 640 400 --count 10",
		Args:    between(1, 3),
	}
	cmd.Flags().IntVar(&notches, "count", 3, "how many notches")
	holdFlag(cmd, &hold)
	a.gestureCommand(cmd, func(args []string) (wire.Gesture, error) {
		at, err := parsePoint(args[1:])
		if err != nil {
			return wire.Gesture{}, err
		}
		return desktop.Scroll(at, args[0], notches, hold)
	})
	cmd.ValidArgsFunction = cobra.FixedCompletions(desktop.Directions, cobra.ShellCompDirectiveNoFileComp)
	return cmd
}

func newTypeCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "type [TEXT]",
		Short: "Type text, in any script, into the window with the focus",
		Long: `Type TEXT, or else standard input, into the window with the focus. A line's end
is the Enter key. Put -- before a TEXT that starts with a dash.`,
		Example: "  sandbox desktop type 'Grüße, 世界'\n  echo 'make test' | sandbox desktop type",
		Args:    between(0, 1),
	}
	return a.gestureCommand(cmd, func(args []string) (wire.Gesture, error) {
		if len(args) == 1 {
			return desktop.Type(args[0])
		}
		text, err := interruptibly(cmd.Context(), func() ([]byte, error) {
			return io.ReadAll(io.LimitReader(a.ui.In, utf8.UTFMax*desktop.MaxText+1))
		})
		if err != nil {
			return wire.Gesture{}, err
		}
		return desktop.Type(text)
	})
}

func newKeyCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key KEYS...",
		Short: "Press keys or chords, one after another",
		Long: `Press keys or chords, one after another. A key is a character, f1 to f24, or a
name such as ctrl, alt, shift, super, enter, tab, escape, space, backspace,
delete, home, end, pageup, pagedown, up, down, left or right.`,
		Example: "  sandbox desktop key ctrl+l\n  sandbox desktop key down down enter",
		Args:    between(1, -1),
	}
	a.gestureCommand(cmd, func(args []string) (wire.Gesture, error) { return desktop.Keys(args...) })
	cmd.ValidArgsFunction = cobra.FixedCompletions(desktop.KeyNames(), cobra.ShellCompDirectiveNoFileComp)
	return cmd
}
