package desktop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// The limits of one gesture.
const (
	MaxText   = 20_000 // characters
	MaxClicks = 100    // or notches of the wheel
)

// Buttons and Directions name what can be clicked and scrolled, in the order of X's numbers.
var (
	Buttons    = []string{"left", "middle", "right"}
	Directions = []string{"up", "down", "left", "right"}
)

// Do performs a gesture, and returns once the focused window has processed it.
func Do(ctx context.Context, open wire.Opener, g wire.Gesture) error {
	_, err := wire.Input.Call(ctx, open, g)
	return err
}

// Move moves the pointer.
func Move(to wire.Point) wire.Gesture { return wire.Gesture{At: &to} }

// Click clicks count times, at the pointer if at is nil. The keys in hold, such as "ctrl+shift",
// are held down meanwhile. An empty button means the left one.
func Click(at *wire.Point, button string, count int, hold string) (wire.Gesture, error) {
	g, err := press(at, button, hold)
	if g.Clicks = count; err == nil {
		err = checkCount(count)
	}
	return g, err
}

// Drag presses a button at one point and lets go at another.
func Drag(from, to wire.Point, button, hold string) (wire.Gesture, error) {
	g, err := press(&from, button, hold)
	g.To = &to
	return g, err
}

// Scroll turns the wheel by so many notches.
func Scroll(at *wire.Point, direction string, notches int, hold string) (wire.Gesture, error) {
	index := slices.Index(Directions, direction)
	if index < 0 {
		return wire.Gesture{}, hint.With(fmt.Errorf("%.40q is no direction", direction), "use one of %s", strings.Join(Directions, ", "))
	}
	g, err := Click(at, "", notches, hold)
	g.Button = wire.Button(1 + len(Buttons) + index)
	return g, err
}

func press(at *wire.Point, button, hold string) (g wire.Gesture, err error) {
	index := slices.Index(Buttons, button)
	if index < 0 && button != "" {
		return g, hint.With(fmt.Errorf("the mouse has no button %.40q", button), "use one of %s", strings.Join(Buttons, ", "))
	}
	if g.At, g.Button = at, wire.Button(1+max(index, 0)); hold != "" {
		g.Hold, err = parseChord(hold)
	}
	return g, err
}

func checkCount(count int) error {
	if count < 1 || count > MaxClicks {
		return hint.With(fmt.Errorf("a count of %d is out of range", count), "use 1 to %d", MaxClicks)
	}
	return nil
}

// Type types text. Each kind of line end is the Enter key.
func Type(text string) (g wire.Gesture, err error) {
	switch {
	case utf8.RuneCountInString(text) > MaxText:
		return g, hint.With(fmt.Errorf("the text has more than %d characters", MaxText), "put it on the clipboard with `xclip -selection clipboard`, and paste it")
	case !utf8.ValidString(text):
		return g, hint.With(errors.New("the text is not UTF-8"), "convert it, as with iconv")
	}
	for _, r := range strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n") {
		sym := keysymOf(r)
		switch {
		case r == '\n' || r == '\r':
			sym = namedKeys["enter"]
		case r == '\t':
			sym = namedKeys["tab"]
		case unicode.IsControl(r):
			return g, hint.With(fmt.Errorf("the text has the control character %U", r), "press keys such as escape or ctrl+c with `key`")
		}
		g.Chords = append(g.Chords, []wire.Keysym{sym})
	}
	return g, nil
}

// Keys presses keys or chords, such as "enter" or "ctrl+shift+t", one after
// another. Spaces separate them too.
func Keys(chords ...string) (g wire.Gesture, err error) {
	chords = strings.Fields(strings.Join(chords, " "))
	if len(chords) == 0 || len(chords) > MaxText {
		return g, hint.With(fmt.Errorf("%d keys were named", len(chords)), "name 1 to %d, as in ctrl+l, enter or space", MaxText)
	}
	g.Chords = make([][]wire.Keysym, len(chords))
	for i, chord := range chords {
		if g.Chords[i], err = parseChord(chord); err != nil {
			break
		}
	}
	return g, err
}
