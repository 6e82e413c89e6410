package notes

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestATitleHasNoComment(t *testing.T) {
	for _, source := range []string{"# Title <!-- omit in toc -->\n", "# <!-- omit in toc --> Title\n", "<!-- omit\nin toc -->\n# Title\n"} {
		expect.Equal(t, parse("n.md", []byte(source)).title(), "Title")
	}
}
