package mcp

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/ui"
)

const (
	// maxText is about the most that a reply holds: some 8,000 tokens.
	maxText = 30_000
	// A command's end says more than its beginning.
	headRoom, tailRoom = maxText / 3, maxText - maxText/3
	// maxKept is how much of a command's unread output is held from its beginning.
	maxKept = 4 << 20
	// maxLine is the most that is shown of one line of a file.
	maxLine = 2000
)

// output collects what a command prints, within bounds, until it is taken.
type output struct {
	mu sync.Mutex
	transcript
}

// transcript is a stretch of output, of which the middle may be missing.
type transcript struct {
	head, tail     []byte // they may overlap
	size, newlines int64
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.head = append(o.head, p[:min(len(p), maxKept-len(o.head))]...)
	if o.tail = append(o.tail, last(p, tailRoom)...); len(o.tail) > 4*tailRoom {
		o.tail = append(o.tail[:0], last(o.tail, tailRoom)...)
	}
	o.size += int64(len(p))
	o.newlines += newlines(p)
	return len(p), nil
}

func (o *output) take() (t transcript) {
	o.mu.Lock()
	defer o.mu.Unlock()
	t, o.transcript = o.transcript, transcript{}
	return t
}

func (o *output) contains(text string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return bytes.Contains(o.head, []byte(text)) || bytes.Contains(o.tail, []byte(text))
}

func (t transcript) isLong() bool { return t.size > maxText }

// show returns the text, or its two ends around a line that says what was cut
// and ends with advice.
func (t transcript) show(advice string) string {
	if !t.isLong() {
		return plain(t.head)
	}
	head, tail := t.head[:runeStart(t.head, headRoom)], last(t.tail, tailRoom)
	// Between lines, unless that would give up most of the room.
	if end := bytes.LastIndexByte(head, '\n'); end > headRoom/2 {
		head = head[:end+1]
	}
	skip := runeStart(tail, utf8.UTFMax-1)
	lastCut := t.newlines - newlines(tail[skip:]) + 1
	if end := bytes.IndexByte(tail, '\n'); end >= 0 && end < tailRoom/2 {
		skip, lastCut = end+1, t.newlines-newlines(tail[end+1:])
	}
	tail = tail[skip:]
	cut := t.size - int64(len(head)+len(tail))
	return fmt.Sprintf("%s[cut: %d of %d bytes, in lines %d to %d; %s]\n%s", plain(head), cut, t.size, newlines(head)+1, lastCut, advice, plain(tail))
}

// plain returns lines as a terminal would leave them, without its colours.
func plain(data []byte) string {
	var text strings.Builder
	for line := range strings.Lines(string(data)) {
		line = strings.TrimRight(line, "\r\n")
		// A progress bar draws itself again after each carriage return.
		text.WriteString(ui.Clean(line[strings.LastIndexByte(line, '\r')+1:]) + "\n")
	}
	return text.String()
}

// shorten cuts text to most bytes, and says so.
func shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	end := runeStart(text, most)
	return fmt.Sprintf("%s[cut: %d more bytes]", text[:end], len(text)-end)
}

// runeStart steps back from i, if that lies inside a character.
func runeStart[T string | []byte](text T, i int) int {
	for back := 0; back < utf8.UTFMax && back <= i; back++ {
		if utf8.RuneStart(text[i-back]) {
			return i - back
		}
	}
	return i
}

func last(data []byte, n int) []byte { return data[max(0, len(data)-n):] }

func newlines(data []byte) int64 { return int64(bytes.Count(data, []byte{'\n'})) }
