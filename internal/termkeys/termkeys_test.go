package termkeys

import (
	"bytes"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

var typings = []struct {
	input, pass string
	isFound     bool
}{
	{"ab\x10\x11cd", "ab", true},
	{"\x10x\x11", "\x10x\x11", false},
	{"\x10\x10\x11", "\x10", true},
	{"é\x1b[A\x1b", "é\x1b[A\x1b", false},
	{"\x1b[112;5u\x1b[113;5u", "", true},
	{"\x1b[112;133u\x1b[112;133:3u\x1b[57442;5u\x1b[113;133:1u", "", true}, // with Num Lock, releases and Ctrl itself
	{"\x1b[27;5;112~\x1b[27;5;113~", "", true},
	{"\x1b[112;6u\x1b[113;5u", "\x1b[112;6u\x1b[113;5u", false}, // with Shift
}

func TestDetector(t *testing.T) {
	for _, tt := range typings {
		d := Detector{Keys: expect.Must(Parse("ctrl-p,Ctrl-Q"))}
		pass, isFound := d.Filter([]byte(tt.input))
		if string(pass) != tt.pass || isFound != tt.isFound {
			t.Errorf("%q gave %q and %t", tt.input, pass, isFound)
		}
	}
}

func TestAKeyIsHeldUntilTheNext(t *testing.T) {
	d := Detector{Keys: expect.Must(Parse("ctrl-],d"))}
	pass, _ := d.Filter([]byte("x\x1d"))
	expect.Equal(t, string(pass), "x")
	expect.Equal(t, d.IsHolding(), true)
	_, isFound := d.Filter([]byte("d"))
	expect.Equal(t, isFound, true)
	expect.Equal(t, d.Keys.String(), "Ctrl-] d")
}

func TestParseRefuses(t *testing.T) {
	for _, text := range []string{"", "ctrl-", "ctrl-[", "ctrl-1", "a,,b", "alt-x", "é"} {
		_, err := Parse(text)
		expect.Error(t, err, "is not a character")
	}
}

func FuzzFilterLosesNothing(f *testing.F) {
	for _, tt := range typings {
		f.Add("ctrl-p,ctrl-q", []byte(tt.input))
	}
	f.Fuzz(func(t *testing.T, text string, input []byte) {
		keys, err := Parse(text)
		if err != nil {
			return
		}
		d := Detector{Keys: keys}
		pass, isFound := d.Filter(input)
		if pass = append(pass, d.Release()...); !bytes.HasPrefix(input, pass) || isFound == (len(pass) == len(input)) {
			t.Errorf("%q gave %q and %t", input, pass, isFound)
		}
	})
}
