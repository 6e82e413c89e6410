package notes

import (
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/text"
)

// cyrillic is "Привет" in Windows-1251.
const cyrillic = "\xcf\xf0\xe8\xe2\xe5\xf2"

func TestAnEventLeavesOldBytesAlone(t *testing.T) {
	at := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	for _, c := range []struct{ old, event, added string }{
		{"- " + cyrillic + "\n", "Пока", "Пока\n"},
		{"- caf\xe9\r\n", "thé", "th\xe9\r\n"},
		{"- Привет \xff\n", "thé", "thé\n"},
	} {
		data, _ := AddEvent([]byte(c.old), at, c.event)
		expect.Equal(t, string(data), c.old+"- 2026-03-04T05:06:07Z "+c.added)
		expect.Contains(t, text.Read(data), c.event)
	}
}

func TestAMoveLeavesOldBytesAlone(t *testing.T) {
	x := indexOf(map[string]string{"café.md": "---\nid: caf\xe9\n---\n", "a.md": cyrillic + " [[caf\xe9]] \x81\n"})
	expect.Equal(t, expect.Must(x.Show("café")).Backlinks[0].Text, "Ïðèâåò [[café]] "+text.Readable("\x81"))
	for name, spelled := range map[string]string{"thé": "th\xe9", "чай": "чай"} {
		_, to, edits, err := x.Move("café", name)
		expect.OK(t, err)
		expect.Equal(t, string(edits.Writes["a.md"]), cyrillic+" [["+spelled+"]] \x81\n")
		expect.Equal(t, string(edits.Writes[to]), "---\nid: "+spelled+"\n---\n")
	}
}

func TestARollupLeavesOldBytesAlone(t *testing.T) {
	const event = "- 2026-03-04T05:06:07Z " + cyrillic + "\n"
	x := indexOf(map[string]string{"timeline/raw/2026-03-04T05-events.md": event})
	folds, _ := x.Folds(time.Date(2026, 3, 6, 0, 0, 0, 0, time.UTC))
	if got := string(expect.Must(x.Rollup(folds, nil)).Writes[folds[0].Into]); !strings.HasSuffix(got, event) {
		t.Errorf("got %q", got)
	}
}
