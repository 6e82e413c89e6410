// Package termmodes follows the modes that a program's output sets in a terminal, so that they can
// be undone if the program does not do that itself, or set in another terminal that takes over.
package termmodes

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

const (
	// maxChanges bounds the memory that a program can make a Tracker take.
	maxChanges = 256
	// maxData is how much is kept of a string such as a title.
	maxData = 128
	// popKeyboard undoes one push onto the stack of kitty's keyboard protocol.
	popKeyboard = "\x1b[<u"
	// cancel ends a sequence that was cut off, which would swallow whatever follows.
	cancel = "\x18\x1b\\"
)

// change is a mode that is not at its default. Its undo also identifies the mode.
type change struct{ undo, redo string }

// Tracker is not safe for concurrent use.
type Tracker struct {
	// OnQuestion gets a plain terminal's answer to each question that programs wait on.
	OnQuestion func(answer string)

	parser      *ansi.Parser
	changes     []change // oldest first
	isAlternate bool
	title       string
	copies      []string // see noteCopy
}

// New returns a Tracker of a terminal whose modes are at their defaults.
func New() *Tracker {
	t := &Tracker{OnQuestion: func(string) {}}
	t.parser = newParser(ansi.Handler{HandleCsi: t.onCSI, HandleEsc: t.onEscape, HandleOsc: t.onOSC})
	return t
}

func newParser(handler ansi.Handler) *ansi.Parser {
	p := new(ansi.Parser)
	p.SetParamsSize(parser.MaxParamsSize)
	p.SetDataSize(maxData)
	p.SetHandler(handler)
	return p
}

// advance leaves out the byte that the parser would take for the end of a string. In UTF-8 it is part of a character, such as ✳.
func advance(p *ansi.Parser, b byte) {
	if b != ansi.ST || p.State() != parser.OscStringState {
		p.Advance(b)
	}
}

// Title returns the beginning of the window's title, if the program has set one.
func (t *Tracker) Title() string { return t.title }

// Observe takes the next part of the program's output.
func (t *Tracker) Observe(output []byte) {
	for len(output) > 0 {
		if t.parser.State() == parser.GroundState {
			next := bytes.IndexByte(output, ansi.ESC)
			if next < 0 {
				return
			}
			output = output[next:]
		}
		advance(t.parser, output[0])
		output = output[1:]
	}
}

// Undo returns what takes the terminal back to its defaults, which is "" if it has them. The last
// change is undone first, since each screen has a keyboard mode of its own.
func (t *Tracker) Undo() string {
	var text strings.Builder
	if t.parser.State() != parser.GroundState {
		text.WriteString(cancel)
	}
	for _, c := range slices.Backward(t.changes) {
		text.WriteString(c.undo)
	}
	return text.String()
}

// Forget takes the modes to be at their defaults, as they are after Undo.
func (t *Tracker) Forget() {
	t.parser.Reset()
	t.changes, t.isAlternate = nil, false
}

// Redo returns what sets the modes again after Undo, except for colours and styles.
func (t *Tracker) Redo() string {
	var text strings.Builder
	for _, c := range t.changes {
		text.WriteString(c.redo)
	}
	return text.String()
}

// set records that a mode has left its default, or is back at it.
func (t *Tracker) set(isChanged bool, undo, redo string) {
	switch at := slices.IndexFunc(t.changes, func(c change) bool { return c.undo == undo }); {
	case at >= 0 && isChanged:
		t.changes[at].redo = redo
	case at >= 0:
		t.changes = slices.Delete(t.changes, at, at+1)
	case isChanged:
		t.add(undo, redo)
	}
}

func (t *Tracker) add(undo, redo string) {
	if len(t.changes) < maxChanges {
		t.changes = append(t.changes, change{undo, redo})
	}
}

func (t *Tracker) onCSI(cmd ansi.Cmd, params ansi.Params) {
	first, _, _ := params.Param(0, 0)
	second, _, _ := params.Param(1, 0)
	switch [3]byte{cmd.Prefix(), cmd.Intermediate(), cmd.Final()} {
	case [3]byte{0, 0, 'c'}: // what kind of terminal this is
		t.OnQuestion("\x1b[?62;22c")
	case [3]byte{0, 0, 'n'}:
		if first == 6 { // where the cursor is
			t.OnQuestion("\x1b[1;1R")
		}
	case [3]byte{0, 0, 'm'}:
		t.set(first != 0 || len(params) > 1, "\x1b[m", "")
	case [3]byte{'?', 0, 'h'}, [3]byte{'?', 0, 'l'}:
		params.ForEach(0, func(_, mode int, _ bool) { t.setPrivate(mode, cmd.Final() == 'h') })
	case [3]byte{0, 0, 'h'}, [3]byte{0, 0, 'l'}:
		params.ForEach(0, func(_, mode int, _ bool) {
			t.set(cmd.Final() == 'h', fmt.Sprintf("\x1b[%dl", mode), fmt.Sprintf("\x1b[%dh", mode))
		})
	case [3]byte{0, 0, 'r'}: // the scrolling region, whose setting moves the cursor
		t.set(first != 0 || second != 0, "\x1b7\x1b[r\x1b8", fmt.Sprintf("\x1b7\x1b[%d;%dr\x1b8", first, second))
	case [3]byte{0, ' ', 'q'}: // the cursor's shape
		t.set(first != 0, "\x1b[0 q", fmt.Sprintf("\x1b[%d q", first))
	case [3]byte{'>', 0, 'm'}: // xterm's modifyOtherKeys and its like
		t.set(second != 0, fmt.Sprintf("\x1b[>%dm", first), fmt.Sprintf("\x1b[>%d;%dm", first, second))
	case [3]byte{'=', 0, 'u'}:
		t.set(first != 0, "\x1b[=0u", fmt.Sprintf("\x1b[=%d;%du", first, max(second, 1)))
	case [3]byte{'>', 0, 'u'}:
		t.add(popKeyboard, fmt.Sprintf("\x1b[>%du", first))
	case [3]byte{'<', 0, 'u'}:
		for at, left := len(t.changes)-1, max(first, 1); at >= 0 && left > 0; at-- {
			if t.changes[at].undo == popKeyboard {
				t.changes, left = slices.Delete(t.changes, at, at+1), left-1
			}
		}
	}
}

func (t *Tracker) setPrivate(mode int, isOn bool) {
	const autoWrap, autoRepeat, showCursor = 7, 8, 25
	if isAlternateScreen(mode) {
		t.isAlternate = isOn
	}
	on, off := fmt.Sprintf("\x1b[?%dh", mode), fmt.Sprintf("\x1b[?%dl", mode)
	if mode == autoWrap || mode == autoRepeat || mode == showCursor {
		t.set(!isOn, on, off)
	} else {
		t.set(isOn, off, on)
	}
}

func (t *Tracker) onEscape(cmd ansi.Cmd) {
	switch [2]byte{cmd.Intermediate(), cmd.Final()} {
	case [2]byte{0, '='}, [2]byte{0, '>'}: // the keypad
		t.set(cmd.Final() == '=', "\x1b>", "\x1b=")
	case [2]byte{'(', '0'}, [2]byte{'(', 'B'}: // line drawing
		t.set(cmd.Final() == '0', "\x1b(B", "\x1b(0")
	case [2]byte{0, 'c'}: // a full reset
		t.changes, t.isAlternate = nil, false
	}
}

func (t *Tracker) onOSC(cmd int, data []byte) {
	// The number that resets a colour is 100 more than the one that sets it.
	const palette, link, foreground, background, cursor, reset = 4, 8, 10, 11, 12, 100
	const iconAndTitle, title, clipboard, kittyClipboard = 0, 2, 52, 5522
	switch cmd {
	case clipboard:
		t.noteCopy(data)
	case kittyClipboard:
		t.noteCopy(nil)
	case iconAndTitle, title:
		_, text, _ := bytes.Cut(data, []byte(";"))
		t.title = strings.ToValidUTF8(string(text), "")
	case palette, foreground, background, cursor:
		if !bytes.HasSuffix(data, []byte("?")) {
			t.set(true, fmt.Sprintf("\x1b]%d\a", reset+cmd), "")
		}
	case reset + palette, reset + foreground, reset + background, reset + cursor:
		t.set(false, fmt.Sprintf("\x1b]%d\a", cmd), "")
	case link:
		t.set(!bytes.HasSuffix(data, []byte(";")), "\x1b]8;;\a", "")
	}
}
