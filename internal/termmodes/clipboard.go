package termmodes

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strings"
)

// maxCopies bounds the texts that a Tracker remembers of the clipboard. Beyond that it suspects any text.
const maxCopies = 1024

// noteCopy takes the beginning of a sequence that writes to the clipboard, which is all that the parser keeps.
func (t *Tracker) noteCopy(data []byte) {
	var start []byte
	if fields := bytes.SplitN(data, []byte(";"), 3); len(fields) == 3 {
		if len(fields[2]) <= 1 && len(data) < maxData { // it asks for the clipboard, or empties it
			return
		}
		// What cannot be decoded leaves a shorter beginning, which more texts have.
		start, _ = base64.StdEncoding.AppendDecode(nil, fields[2][:len(fields[2])/4*4])
	}
	if len(t.copies) >= maxCopies {
		t.copies, start = nil, nil
	}
	if text := essenceOf(string(start)); !slices.Contains(t.copies, text) {
		t.copies = append(t.copies, text)
	}
}

// MayHaveCopied reports whether text begins like one that the program has put on the clipboard.
func (t *Tracker) MayHaveCopied(text string) bool {
	text = essenceOf(text)
	return slices.ContainsFunc(t.copies, func(start string) bool { return strings.HasPrefix(text, start) })
}

// essenceOf drops all that a terminal might drop or change in a paste.
func essenceOf(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return -1
		}
		return r
	}, text)
}
