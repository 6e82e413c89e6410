package suggest_test

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/suggest"
)

func TestLikely(t *testing.T) {
	for typed, want := range map[string]string{
		"fronted": "frontend", "FRONTEND": "frontend", "front": "frontend", "dv": "db",
		"x": "", "": "", "xy": "", "backend": "", strings.Repeat("x", 1<<20): "",
	} {
		expect.Equal(t, suggest.Likely(typed, []string{"db", "frontend"}), want)
	}
	expect.Equal(t, suggest.Likely("db", nil), "")
}
