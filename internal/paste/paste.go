// Package paste hands a guest the pictures that its user pastes or drops into a terminal.
//
// It acts only on a terminal's input, so a guest can neither read the clipboard nor ask for a file.
package paste

import (
	"bytes"
	"strings"

	"github.com/sandbox/sandbox/internal/termkeys"
)

// A terminal puts these around a paste, for a program that has asked for them.
const begin, end = "\x1b[200~", "\x1b[201~"

// maxPaths is the size beyond which a paste is taken for text, and no longer held back.
const maxPaths = 16 << 10

var pasteKey = termkeys.Key{Char: 'v', HasCtrl: true}

// Filter replaces pictures in a terminal's input with their paths in the guest.
type Filter struct {
	// Home is what "~" stands for.
	Home string
	// Send copies a picture to the guest, and returns its path there.
	Send func(Picture) (string, error)
	// Clipboard, if set, is called for Ctrl-V. Its Picture is zero if the clipboard has none.
	Clipboard func() (Picture, error)
	// IsPlanted reports whether the guest may have put text on the clipboard itself.
	IsPlanted func(text string) bool
	// Warn hears why a picture was not sent. The input then passes unchanged.
	Warn func(error)

	inPaste bool
	// held is the paste so far or, once that is too long, as much of it as could begin its end.
	held   []byte
	isText bool
}

// Filter returns the input that is for the program. It holds back a short paste until that has ended.
func (f *Filter) Filter(input []byte) (pass []byte) {
	for len(input) > 0 {
		if f.inPaste {
			pass, input = f.continuePaste(pass, input)
			continue
		}
		e := termkeys.Next(input)
		event := input[:e.Size]
		switch input = input[e.Size:]; {
		case string(event) == begin:
			f.inPaste, f.isText = true, false
		case e.Key == pasteKey && f.Clipboard != nil:
			event = f.fromClipboard(event)
		}
		pass = append(pass, event...)
	}
	return pass
}

func (f *Filter) continuePaste(pass, input []byte) (_, rest []byte) {
	text, rest, hasEnded := bytes.Cut(append(f.held, input...), []byte(end))
	f.held = nil
	switch {
	case hasEnded:
		if f.inPaste = false; !f.isText && len(text) <= maxPaths {
			text = []byte(f.replacePaths(string(text)))
		}
		return append(append(pass, text...), end...), rest
	case f.isText || len(text) > maxPaths:
		keep := max(0, len(text)-len(end)+1)
		f.isText, f.held = true, bytes.Clone(text[keep:])
		return append(pass, text[:keep]...), nil
	}
	f.held = text
	return pass, nil
}

// IsHolding reports whether Filter has held input back.
func (f *Filter) IsHolding() bool { return len(f.held) > 0 }

// Release gives up on a paste whose end does not come, and returns what was held back.
func (f *Filter) Release() (held []byte) {
	held, f.held, f.inPaste = f.held, nil, false
	return held
}

// fromClipboard returns the paste of a picture's path, or key if there is no picture.
func (f *Filter) fromClipboard(key []byte) []byte {
	picture, err := f.Clipboard()
	if err == nil && picture.Data == nil {
		return key
	}
	var path string
	if err == nil {
		path, err = f.Send(picture)
	}
	if err != nil {
		f.Warn(err)
		return key
	}
	return []byte(begin + path + end)
}

// replacePaths changes text only if it is nothing but paths of pictures.
func (f *Filter) replacePaths(text string) string {
	pictures, err := readAll(text, f.Home)
	if len(pictures) > 0 && f.IsPlanted(text) {
		err = errPlanted
	}
	paths := make([]string, len(pictures))
	for i, picture := range pictures {
		if err == nil {
			paths[i], err = f.Send(picture)
		}
	}
	if err != nil {
		f.Warn(err)
	}
	if err != nil || len(paths) == 0 {
		return text
	}
	return strings.Join(paths, " ") + text[len(strings.TrimRight(text, " \r\n")):]
}
