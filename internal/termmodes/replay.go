package termmodes

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

// drawingFinals end the control sequences that move the cursor, erase, scroll or set a style.
const drawingFinals = "@ABCDEFGHIJKLMPSTXZ`abdefmrsu"

func isAlternateScreen(mode int) bool { return mode == 47 || mode == 1047 || mode == 1049 }

// Replay returns what brings an empty terminal to the state that t has observed. tail is the end of
// that output, and isCut says that it is not the whole.
//
// Only what draws is repeated. A terminal would answer a question a second time, and the program
// would take that for keys; nor must it ring or fill the clipboard again.
func (t *Tracker) Replay(tail []byte, isCut bool) []byte {
	if start := bytes.IndexAny(tail, "\x1b\n"); isCut && start >= 0 {
		tail = tail[start:] // what comes before may be the end of a sequence
	}
	r := replay{isCut: isCut}
	r.drawOn = &r.main
	p := newParser(ansi.Handler{Print: r.print, Execute: r.execute, HandleCsi: r.onCSI, HandleEsc: r.onEscape})
	sequenceStart := 0
	for i, b := range tail {
		if b == ansi.ESC {
			sequenceStart = i
		}
		r.sequence = tail[sequenceStart : i+1]
		advance(p, b)
	}
	if t.isAlternate && r.drawOn == &r.main {
		r.main, r.alternate = nil, r.main // the switch is older than the tail
	}
	screen := append(append(r.main, t.Redo()...), r.alternate...)
	// The output that follows completes these.
	switch state := p.State(); {
	case state == parser.Utf8State:
		return append(screen, partialRune(tail)...)
	case state != parser.GroundState && isPlain(r.sequence):
		return append(screen, r.sequence...)
	}
	return screen
}

// replay collects what is drawn on each of a terminal's two screens.
type replay struct {
	main, alternate    []byte
	drawOn             *[]byte
	isCut, hasSwitched bool
	// sequence is the output from the latest escape character on.
	sequence []byte
}

func (r *replay) print(c rune) { *r.drawOn = utf8.AppendRune(*r.drawOn, c) }

func (r *replay) execute(control byte) {
	if strings.IndexByte("\b\t\n\v\f\r", control) >= 0 {
		*r.drawOn = append(*r.drawOn, control)
	}
}

// keep repeats the sequence that has just ended, unless it is spelt in an unusual way.
func (r *replay) keep() {
	if isPlain(r.sequence) {
		*r.drawOn = append(*r.drawOn, r.sequence...)
	}
}

// isPlain reports whether sequence is the escape character, and then only printable ASCII.
func isPlain(sequence []byte) bool {
	return len(sequence) > 0 && sequence[0] == ansi.ESC && !slices.ContainsFunc(sequence[1:], func(b byte) bool { return b < ' ' || b > '~' })
}

func (r *replay) onCSI(cmd ansi.Cmd, params ansi.Params) {
	const screen, scrollback = 2, 3
	first, _, _ := params.Param(0, 0)
	switch final := cmd.Final(); {
	case cmd.Intermediate() != 0:
	case cmd.Prefix() == '?' && (final == 'h' || final == 'l'):
		params.ForEach(0, func(_, mode int, _ bool) {
			if isAlternateScreen(mode) {
				r.switchScreen(final == 'h')
			}
		})
	case cmd.Prefix() != 0 || final == 'J' && first == scrollback:
	case final == 'J' && first == screen:
		*r.drawOn = nil
	case strings.IndexByte(drawingFinals, final) >= 0:
		r.keep()
	}
}

func (r *replay) switchScreen(toAlternate bool) {
	if !toAlternate && !r.hasSwitched && r.isCut {
		r.main = nil // that was drawn on the other screen
	}
	if r.drawOn, r.alternate, r.hasSwitched = &r.main, nil, true; toAlternate {
		r.drawOn, r.alternate = &r.alternate, []byte(ansi.CursorHomePosition)
	}
}

func (r *replay) onEscape(cmd ansi.Cmd) {
	switch final := cmd.Final(); {
	case cmd.Intermediate() == 0 && final == 'c':
		r.drawOn, r.main, r.alternate = &r.main, nil, nil
	case cmd.Intermediate() == 0 && strings.IndexByte("78DEM", final) >= 0, cmd.Intermediate() == '(':
		r.keep()
	}
}

// partialRune returns the bytes at the end of text that only begin a character.
func partialRune(text []byte) []byte {
	for n := 1; n < utf8.UTFMax && n <= len(text); n++ {
		if end := text[len(text)-n:]; utf8.RuneStart(end[0]) && !utf8.FullRune(end) {
			return end
		}
	}
	return nil
}
