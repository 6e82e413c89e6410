package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/jpeg"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

func (s *server) offerDesktop() {
	buttons := map[string][]string{"button": desktop.Buttons}
	offer(s, tool{name: "desktop_screenshot", title: "Take a screenshot", effect: reads, about: `Return the sandbox's screen, if it has a desktop. The other desktop tools count its pixels from the top left. Graphical programs appear there when started with run, in the background.`}, s.screenshot)
	offer(s, tool{name: "desktop_click", title: "Click", effect: anything, choices: buttons, about: `Click at a point of the sandbox's screen.`}, gesture[clickInput](s))
	offer(s, tool{name: "desktop_move", title: "Move the pointer", effect: adds, about: `Move the pointer to a point of the sandbox's screen, to hover there.`}, gesture[point](s))
	offer(s, tool{name: "desktop_drag", title: "Drag", effect: anything, choices: buttons, about: `Press a button at one point of the sandbox's screen, and let go at another.`}, gesture[dragInput](s))
	offer(s, tool{name: "desktop_scroll", title: "Scroll", effect: anything, choices: map[string][]string{"direction": desktop.Directions}, about: `Turn the mouse wheel over a point of the sandbox's screen.`}, gesture[scrollInput](s))
	offer(s, tool{name: "desktop_type", title: "Type text", effect: anything, about: `Type text, in any script, into the window that has the focus on the sandbox's desktop. A line break presses Enter.`}, gesture[typeInput](s))
	offer(s, tool{name: "desktop_key", title: "Press keys", effect: anything, about: `Press keys or shortcuts on the sandbox's desktop.`}, gesture[keyInput](s))
}

func (s *server) screenshot(ctx context.Context, _ struct{}) (reply, error) {
	open, err := s.connect(ctx)
	if err != nil {
		return reply{}, err
	}
	return ask(ctx, open, func(ctx context.Context, open wire.Opener) (reply, error) {
		screen, err := desktop.Screenshot(ctx, open)
		if err != nil {
			return reply{}, err
		}
		return picture(screen)
	})
}

// picture never scales the screen, since its pixels are what a click counts.
func picture(screen image.Image) (reply, error) {
	var data bytes.Buffer
	size, kind := screen.Bounds().Size(), "image/png"
	err := desktop.WritePNG(&data, screen)
	for quality := 80; err == nil && data.Len() > maxImage && quality >= 20; quality /= 2 {
		data.Reset()
		kind, err = "image/jpeg", jpeg.Encode(&data, screen, &jpeg.Options{Quality: quality})
	}
	if err != nil {
		return reply{}, err
	}
	if data.Len() > maxImage || max(size.X, size.Y) > maxSide {
		return reply{}, hint.With(errors.New("the screen is too large to send"), "make the viewer's window smaller")
	}
	return reply{text: fmt.Sprintf("[the screen, %dx%d]", size.X, size.Y), image: &sdk.ImageContent{Data: data.Bytes(), MIMEType: kind}}, nil
}

// gesturer is the arguments of a tool for the mouse or the keyboard.
type gesturer interface{ gesture() (wire.Gesture, error) }

// gesture returns the tool that does what its arguments describe.
func gesture[In gesturer](s *server) func(context.Context, In) (reply, error) {
	return func(ctx context.Context, in In) (reply, error) {
		g, err := in.gesture()
		if err != nil {
			return reply{}, inGuest(err)
		}
		// What is typed may well be a command.
		open, err := s.enter(ctx)
		if err != nil {
			return reply{}, err
		}
		return ask(ctx, open, func(ctx context.Context, open wire.Opener) (reply, error) {
			if err := desktop.Do(ctx, open, g); err != nil {
				return reply{}, err
			}
			return say("Done."), nil
		})
	}
}

type point struct {
	X int `json:"x" jsonschema:"Pixels from the left."`
	Y int `json:"y" jsonschema:"Pixels from the top."`
}

//nolint:unparam // a gesturer may fail
func (in point) gesture() (wire.Gesture, error) { return desktop.Move(wire.Point(in)), nil }

type clickInput struct {
	point
	Button string `json:"button,omitempty" jsonschema:"Default: left."`
	Count  int    `json:"count,omitempty" jsonschema:"2 for a double click. Default: 1."`
	Hold   string `json:"hold,omitempty" jsonschema:"Keys to hold meanwhile, such as ctrl or ctrl+shift."`
}

func (in clickInput) gesture() (wire.Gesture, error) {
	return desktop.Click(new(wire.Point(in.point)), in.Button, cmp.Or(in.Count, 1), in.Hold)
}

type dragInput struct {
	point
	ToX    int    `json:"to_x" jsonschema:"Where to let go, in pixels from the left."`
	ToY    int    `json:"to_y" jsonschema:"Where to let go, in pixels from the top."`
	Button string `json:"button,omitempty" jsonschema:"Default: left."`
	Hold   string `json:"hold,omitempty" jsonschema:"Keys to hold meanwhile, such as ctrl or ctrl+shift."`
}

func (in dragInput) gesture() (wire.Gesture, error) {
	return desktop.Drag(wire.Point(in.point), wire.Point{X: in.ToX, Y: in.ToY}, in.Button, in.Hold)
}

type scrollInput struct {
	point
	Direction string `json:"direction" jsonschema:"Down shows what is further down."`
	Count     int    `json:"count,omitempty" jsonschema:"Notches of the wheel, up to 100. Default: 3."`
	Hold      string `json:"hold,omitempty" jsonschema:"Keys to hold meanwhile, such as ctrl or ctrl+shift."`
}

func (in scrollInput) gesture() (wire.Gesture, error) {
	return desktop.Scroll(new(wire.Point(in.point)), in.Direction, cmp.Or(in.Count, 3), in.Hold)
}

type typeInput struct {
	Text string `json:"text" jsonschema:"Up to 20,000 characters."`
}

func (in typeInput) gesture() (wire.Gesture, error) { return desktop.Type(in.Text) }

type keyInput struct {
	Keys string `json:"keys" jsonschema:"A key such as enter, escape, tab, pagedown or f5, or a shortcut such as ctrl+l. Several, with spaces between, are pressed in turn."`
}

func (in keyInput) gesture() (wire.Gesture, error) { return desktop.Keys(in.Keys) }
