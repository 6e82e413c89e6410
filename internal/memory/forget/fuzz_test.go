package forget

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func FuzzRecord(f *testing.F) {
	rule := expect.Must(Texts([]string{"a text"}))
	f.Add(rule.File(), expect.Must(rule.Record()))
	f.Add(rule.File(), []byte(`{"version": 1, "id": "`+rule.ID+`", "texts": [{"bytes": -1}]}`))
	f.Fuzz(func(t *testing.T, file string, data []byte) {
		if r, ok, _ := parseRecord(file, data); ok {
			expect.Equal(t, r.File(), file)
			expect.Equal(t, r.occursIn("", 0), false)
			r.scrub(data, true, nil)
		}
	})
}

// FuzzText holds the rolling hash to strings.Contains.
func FuzzText(f *testing.F) {
	f.Add("one\nan OKAPI\n  and more\ntwo", "okapi")
	f.Add("- ΟΔΟΣ\r\n  on\r\ncaf\xe9", "οδος")
	f.Fuzz(func(t *testing.T, content, text string) {
		r, err := Texts([]string{text})
		if err != nil {
			return
		}
		expect.Equal(t, r.occursIn(content, 0), strings.Contains(fold(content), fold(text)))
		if left, _, isLeft := r.scrub([]byte(content), true, nil); isLeft {
			_, again, _ := r.scrub(left, true, nil)
			expect.Equal(t, len(again), 0)
		}
	})
}
