package text_test

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/text"
)

// cyrillic is "Привет" in Windows-1251, a character set that nothing here knows.
const cyrillic = "\xcf\xf0\xe8\xe2\xe5\xf2"

var saved = []string{
	"aé\nb\n", "aé\r\nb\r\n", "aé\rb\r", "\ufeffaé\r\nb\r\n", "a\xe9\nb\n",
	"\xff\xfea\x00\xe9\x00\n\x00b\x00\n\x00", "\xfe\xff\x00a\x00\xe9\x00\n\x00b\x00\n",
}

func TestRead(t *testing.T) {
	for _, data := range saved {
		expect.Equal(t, text.Read([]byte(data)), "aé\nb\n")
	}
	expect.Equal(t, text.Read([]byte("Привет caf\xe9 \x80")), "Привет café €")
}

func TestIsBinary(t *testing.T) {
	for _, data := range saved {
		expect.Equal(t, text.IsBinary([]byte(data)), false)
	}
	for _, data := range []string{"a\x00", "\xff\xfea\x00\x00\x00", "\xff\xfea\x00b"} {
		expect.Equal(t, text.IsBinary([]byte(data)), true)
	}
}

func TestSpell(t *testing.T) {
	for _, c := range []struct {
		added, into, want string
		fits              bool
	}{
		{"é", "plain", "é", true},
		{"é", "caf\xe9", "\xe9", true},
		{"é", "Привет \xff", "é", true},
		{"Пока é", cyrillic, "Пока é", false},
		{"Ã©", "caf\xe9", "Ã©", false},
	} {
		if got, fits := text.Spell(c.added, c.into); got != c.want || fits != c.fits {
			t.Errorf("%q in %q is %q, %v", c.added, c.into, got, fits)
		}
	}
}

func TestReplaceKeepsTheLinesThatStay(t *testing.T) {
	for name, c := range map[string]struct{ old, content, want string }{
		"new":           {"", "a\r\né", "a\né"},
		"Windows-1252":  {"caf\xe9\r\n", "café\nthé\n", "caf\xe9\r\nth\xe9\r\n"},
		"another set":   {cyrillic + "\x81\n", text.Read([]byte(cyrillic+"\x81\n")) + "Пока\n", cyrillic + "\x81\nПока\n"},
		"two sets":      {"caf\xe9\ncafé\n", "é\ncafé\ncafé\n", "é\ncaf\xe9\ncafé\n"},
		"mixed endings": {"a\r\nb\nc\r\n", "a\nb\nx\nc\n", "a\r\nb\nx\nc\r\n"},
		"UTF-16":        {"\xff\xfea\x00", "a\né", "\xff\xfea\x00\n\x00\xe9\x00"},
	} {
		if got := text.Replace([]byte(c.old), c.content); string(got) != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzNoEditChangesNoByte(f *testing.F) {
	for _, data := range append(saved, "", "a\r\nb\n", "a\r\r\n", "a\nb\r", "\xff\xfe\x00", "\xff\xfe", "\xff\xfe\x00\xd8", "é\xe9", "\x81", "\ufeff\xe9", cyrillic) {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, format := text.Decode(data); !bytes.Equal(format.Encode(s), data) {
			t.Errorf("%q came back as %q", data, format.Encode(s))
		}
		if read := text.Read(data); !utf8.ValidString(read) || !bytes.Equal(text.Replace(data, read), data) {
			t.Errorf("%q reads as %q, which is saved as %q", data, read, text.Replace(data, read))
		}
	})
}
