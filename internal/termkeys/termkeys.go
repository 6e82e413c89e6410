// Package termkeys finds keys in what a terminal sends, however the program on it has asked for them to be spelt.
package termkeys

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// Key is a character, with or without Ctrl.
type Key struct {
	Char    byte
	HasCtrl bool
}

// Sequence is keys that are pressed one after the other.
type Sequence []Key

// Parse reads a list such as "ctrl-p,ctrl-q" or "ctrl-a,d".
func Parse(text string) (keys Sequence, _ error) {
	for name := range strings.SplitSeq(strings.ToLower(text), ",") {
		char, hasCtrl := strings.CutPrefix(name, "ctrl-")
		isKey := len(char) == 1 && char[0] > ' ' && char[0] <= '~'
		// Ctrl-[ is the escape character, with which every arrow key begins.
		if !isKey || hasCtrl && !strings.ContainsAny(char, `abcdefghijklmnopqrstuvwxyz@\]^_`) {
			return nil, fmt.Errorf("%q is not a character, or ctrl- and a letter", name)
		}
		keys = append(keys, Key{char[0], hasCtrl})
	}
	return keys, nil
}

// String is for people, as in "Ctrl-P Ctrl-Q".
func (s Sequence) String() string {
	var names []string
	for _, key := range s {
		if names = append(names, string(rune(key.Char))); key.HasCtrl {
			names[len(names)-1] = "Ctrl-" + strings.ToUpper(string(rune(key.Char)))
		}
	}
	return strings.Join(names, " ")
}

// Event is what a terminal has sent for one key.
type Event struct {
	// Key is zero for any key that Parse cannot name.
	Key Key
	// IsIncidental marks the release of a key, and the press of a modifier by itself.
	IsIncidental bool
	Size         int
}

// Next returns the first event of input, which is not empty.
func Next(input []byte) Event {
	switch b := input[0]; {
	case bytes.HasPrefix(input, []byte("\x1b[")):
		end := bytes.IndexFunc(input[2:], func(c rune) bool { return c < '0' || c > '?' })
		if end < 0 {
			return Event{Size: len(input)}
		}
		if final := input[2+end]; final >= '@' && final <= '~' {
			e := decodeCSI(strings.Split(string(input[2:2+end]), ";"), final)
			e.Size = 3 + end
			return e
		}
		return Event{Size: 2 + end}
	case b >= 1 && b <= 26:
		return Event{Key: Key{b + 'a' - 1, true}, Size: 1}
	case b < ' ':
		return Event{Key: Key{b + '@', true}, Size: 1}
	default:
		return Event{Key: Key{Char: b}, Size: 1}
	}
}

// decodeCSI knows kitty's keyboard protocol, and xterm's modifyOtherKeys.
func decodeCSI(params []string, final byte) (e Event) {
	const ctrl, locks, release, firstModifier, lastModifier = 4, 64 | 128, "3", 57441, 57454
	var char, modifiers string
	switch {
	case final == 'u':
		char, modifiers = params[0], append(params, "1")[1]
	case final == '~' && len(params) == 3 && params[0] == "27":
		char, modifiers = params[2], params[1]
	default:
		return e
	}
	char, _, _ = strings.Cut(char, ":")
	modifiers, kind, _ := strings.Cut(modifiers, ":")
	code, _ := strconv.Atoi(char)
	mask, _ := strconv.Atoi(modifiers)
	mask = max(mask-1, 0) &^ locks
	if e.IsIncidental = kind == release || code >= firstModifier && code <= lastModifier; !e.IsIncidental && code <= '~' && mask&^ctrl == 0 {
		e.Key = Key{byte(code), mask == ctrl}
	}
	return e
}

// Detector takes a Sequence out of a terminal's input.
type Detector struct {
	Keys Sequence

	matched int
	held    []byte
}

// Filter returns the part of input that is for the program, and whether the sequence has followed it.
// It holds back the beginning of the sequence until another key shows what that is.
func (d *Detector) Filter(input []byte) (pass []byte, isFound bool) {
	for len(input) > 0 {
		e := Next(input)
		if e.Key != d.Keys[d.matched] && !e.IsIncidental {
			pass = append(pass, d.Release()...)
		}
		if e.Key == d.Keys[d.matched] {
			if d.matched++; d.matched == len(d.Keys) {
				d.Release()
				return pass, true
			}
		}
		if d.matched > 0 {
			d.held = append(d.held, input[:e.Size]...)
		} else {
			pass = append(pass, input[:e.Size]...)
		}
		input = input[e.Size:]
	}
	return pass, false
}

// IsHolding reports whether Filter has held input back.
func (d *Detector) IsHolding() bool { return d.matched > 0 }

// Release gives up on the sequence, and returns what was held back.
func (d *Detector) Release() (held []byte) {
	held, d.held, d.matched = d.held, nil, 0
	return held
}
