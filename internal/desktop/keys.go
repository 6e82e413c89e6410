package desktop

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/suggest"
	"github.com/sandbox/sandbox/internal/wire"
)

// namedKeys has the names that X, browsers and people use, in lower case and without "_".
var namedKeys = map[string]wire.Keysym{
	"shift": 0xffe1, "shiftl": 0xffe1, "shiftr": 0xffe2,
	"ctrl": 0xffe3, "control": 0xffe3, "controll": 0xffe3, "controlr": 0xffe4, //nolint:misspell // Control_L
	"alt": 0xffe9, "option": 0xffe9, "altl": 0xffe9, "altr": 0xffea,
	"super": 0xffeb, "superl": 0xffeb, "superr": 0xffec, "win": 0xffeb, "cmd": 0xffeb, "meta": 0xffeb,
	"capslock": 0xffe5, "numlock": 0xff7f, "scrolllock": 0xff14,

	"backspace": 0xff08, "tab": 0xff09, "enter": 0xff0d, "return": 0xff0d, "kpenter": 0xff8d, "escape": 0xff1b, "esc": 0xff1b,
	"delete": 0xffff, "del": 0xffff, "insert": 0xff63, "menu": 0xff67, "print": 0xff61, "pause": 0xff13,
	"home": 0xff50, "end": 0xff57, "pageup": 0xff55, "prior": 0xff55, "pagedown": 0xff56, "next": 0xff56,
	"left": 0xff51, "up": 0xff52, "right": 0xff53, "down": 0xff54,
	"arrowleft": 0xff51, "arrowup": 0xff52, "arrowright": 0xff53, "arrowdown": 0xff54,

	"space": ' ', "plus": '+', "minus": '-', "equal": '=', "comma": ',', "period": '.', "slash": '/', "backslash": '\\',
	"semicolon": ';', "apostrophe": '\'', "grave": '`', "bracketleft": '[', "bracketright": ']',
}

// KeyNames returns the names of the keys that have one, except f1 to f24.
func KeyNames() []string { return slices.Sorted(maps.Keys(namedKeys)) }

func keysymOf(r rune) wire.Keysym {
	if r > unicode.MaxLatin1 {
		return 0x0100_0000 + wire.Keysym(r)
	}
	return wire.Keysym(r)
}

// parseChord parses keys joined by "+". In a chord of several keys, a letter's case is ignored:
// Ctrl+L is ctrl+l, as on a menu.
func parseChord(text string) (chord []wire.Keysym, err error) {
	const maxKeys = 6
	names := strings.Split(text, "+")
	if last := len(names) - 2; last >= 0 && names[last] == "" && names[last+1] == "" {
		names = append(names[:last], "+")
	}
	if len(names) > maxKeys || slices.Contains(names, "") {
		return nil, hint.With(fmt.Errorf("%.40q is no chord", text), "join up to %d keys with +, as in ctrl+shift+t", maxKeys)
	}
	for _, name := range names {
		if len(names) > 1 {
			name = strings.ToLower(name)
		}
		sym, err := parseKey(name)
		if err != nil {
			return nil, err
		}
		chord = append(chord, sym)
	}
	return chord, nil
}

func parseKey(name string) (wire.Keysym, error) {
	if runes := []rune(name); len(runes) == 1 && unicode.IsGraphic(runes[0]) && runes[0] != unicode.ReplacementChar {
		return keysymOf(runes[0]), nil
	}
	plain := strings.ReplaceAll(strings.ToLower(fmt.Sprintf("%.40s", name)), "_", "")
	if sym, ok := namedKeys[plain]; ok {
		return sym, nil
	}
	if n, err := strconv.ParseUint(strings.TrimPrefix(plain, "f"), 10, 8); err == nil && plain[0] == 'f' && n >= 1 && n <= 24 {
		const f1 = 0xffbe
		return wire.Keysym(f1 + n - 1), nil
	}
	err := fmt.Errorf("there is no key %.40q", name)
	if nearest := suggest.Likely(plain, KeyNames()); nearest != "" && !strings.Contains(plain, "-") {
		return 0, hint.With(err, "did you mean %s?", nearest)
	}
	return 0, hint.With(err, "name keys as in ctrl+l, enter or f5, and use `type` for text")
}
