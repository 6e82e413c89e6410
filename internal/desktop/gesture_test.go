package desktop

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	ctrl, shift, enter, tab = 0xffe3, 0xffe1, 0xff0d, 0xff09
)

func TestKeysAreNamedAsPeopleAndAgentsDo(t *testing.T) {
	for text, want := range map[string][][]wire.Keysym{
		"ctrl+l":             {{ctrl, 'l'}},
		"Ctrl+L":             {{ctrl, 'l'}},
		"Control_L+Shift+F5": {{ctrl, shift, 0xffc2}},
		"L":                  {{'L'}},
		"ctrl++":             {{ctrl, '+'}},
		"+":                  {{'+'}},
		"f":                  {{'f'}},
		"Page_Down  Return":  {{0xff56}, {enter}},
		"ArrowUp é 世":        {{0xff52}, {0xe9}, {0x1004e16}},
	} {
		expect.Equal(t, expect.Must(Keys(text)).Chords, want)
	}
}

func TestAWrongKeyGetsAHint(t *testing.T) {
	for text, want := range map[string]string{
		"": "name 1 to", "ctlr+l": "did you mean ctrl?", "ctrl+": "join up to", "a+b+c+d+e+f+g": "join up to",
		"ctrl-l": "as in ctrl+l", "greetings": "use `type`", "f25": "", "12": "", "_": "", "__": "", "\xff": "",
	} {
		_, err := Keys(text)
		if (err == nil) != (text == "_") || !strings.Contains(hint.Of(err), want) {
			t.Errorf("%q: %v, with the hint %q", text, err, hint.Of(err))
		}
	}
}

func TestTextIsTypedWhateverItsLineEnds(t *testing.T) {
	expect.Equal(t, expect.Must(Type("\ufeffa\r\n\t🎉\rß\n")).Chords, [][]wire.Keysym{{'a'}, {enter}, {tab}, {0x101f389}, {enter}, {0xdf}, {enter}})
	for text, want := range map[string]string{
		"a\x1bb": "control character U+001B", "caf\xe9": "not UTF-8",
		strings.Repeat("世", MaxText): "", strings.Repeat("a", MaxText+1): "more than 20000",
	} {
		_, err := Type(text)
		expect.Error(t, err, want)
	}
}

func TestTheMouseHasXsButtons(t *testing.T) {
	at := &wire.Point{X: 1, Y: 2}
	expect.Equal(t, expect.Must(Click(at, "right", 2, "ctrl")), wire.Gesture{At: at, Button: 3, Clicks: 2, Hold: []wire.Keysym{ctrl}})
	expect.Equal(t, expect.Must(Scroll(nil, "down", 3, "")), wire.Gesture{Button: 5, Clicks: 3})
	_, err := Click(at, "back", 1, "")
	expect.Error(t, err, `no button "back"`)
	_, err = Scroll(at, "down", MaxClicks+1, "")
	expect.Error(t, err, "out of range")
	_, err = Scroll(at, "", 1, "")
	expect.Error(t, err, "no direction")
}

func FuzzKeys(f *testing.F) {
	f.Add("ctrl++ f12 Page_Up _ __")
	f.Fuzz(func(t *testing.T, text string) {
		g, err := Keys(text)
		if err != nil && hint.Of(err) == "" || err == nil && len(g.Chords) != len(strings.Fields(text)) {
			t.Fatalf("%v, %v", g, err)
		}
	})
}
