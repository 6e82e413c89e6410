package text_test

import (
	"bytes"
	"testing"

	"github.com/sandbox/sandbox/internal/memory/text"
)

var saved = []string{
	"aé\nb\n", "aé\r\nb\r\n", "aé\rb\r", "\ufeffaé\r\nb\r\n", "a\xe9\nb\n",
	"\xff\xfea\x00\xe9\x00\n\x00b\x00\n\x00", "\xfe\xff\x00a\x00\xe9\x00\n\x00b\x00\n", "a\x00\xe9\x00\n\x00b\x00\n\x00",
}

func TestDecode(t *testing.T) {
	for _, data := range saved {
		if got, _ := text.Decode([]byte(data)); got != "aé\nb\n" {
			t.Errorf("%q reads as %q", data, got)
		}
	}
}

func FuzzEncodeUndoesDecode(f *testing.F) {
	for _, data := range append(saved, "", "a\r\nb\n", "a\r\r\n", "\xff\xfe\x00", "\xff\xfe", "é\xe9", "\x81", "\ufeff\xe9") {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, format := text.Decode(data); !bytes.Equal(format.Encode(s), data) {
			t.Errorf("%q came back as %q", data, format.Encode(s))
		}
	})
}
