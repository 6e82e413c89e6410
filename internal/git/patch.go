package git

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/linediff"
)

// Patch is a change as `git apply` takes it. Its Text is not safe to print.
type Patch struct {
	Text       string `json:"patch"`
	Insertions int    `json:"insertions"`
	Deletions  int    `json:"deletions"`
	Binary     bool   `json:"binary"`
}

// NewPatch writes out a change, given the content of its two sides.
func NewPatch(c Change, before, after []byte, binary bool) Patch {
	p := Patch{Binary: binary}
	if !c.Old.IsZero() && !c.New.IsZero() && c.Old.IsFile() != c.New.IsFile() {
		p.add(c.Path, c.Old, Entry{}, before, nil) // git has no other way to write that
		p.add(c.Path, Entry{}, c.New, nil, after)
	} else {
		p.add(c.Path, c.Old, c.New, before, after)
	}
	return p
}

func (p *Patch) add(path string, from, to Entry, before, after []byte) {
	a, b := QuotePath("a/"+path), QuotePath("b/"+path)
	mode := func(m filemode.FileMode) string { return fmt.Sprintf("%06o", uint32(m)) }
	p.Text += "diff --git " + a + " " + b + "\n"
	switch {
	case from.IsZero():
		a, p.Text = "/dev/null", p.Text+"new file mode "+mode(to.Mode)+"\n"
	case to.IsZero():
		b, p.Text = "/dev/null", p.Text+"deleted file mode "+mode(from.Mode)+"\n"
	case from.Mode != to.Mode:
		p.Text += "old mode " + mode(from.Mode) + "\nnew mode " + mode(to.Mode) + "\n"
	}
	if from.ID == to.ID {
		return
	}
	p.Text += "index " + Short(from.ID) + ".." + Short(to.ID)
	if from.Mode == to.Mode {
		p.Text += " " + mode(to.Mode)
	}
	if p.Text += "\n"; p.Binary {
		p.Text += "Binary files " + a + " and " + b + " differ\n"
		return
	}
	if strings.Contains(path, " ") { // as git does, for the sake of patch(1)
		a, b = a+"\t", b+"\t"
	}
	if bytes.Equal(before, after) { // an empty file comes or goes
		return
	}
	var text strings.Builder
	text.WriteString(p.Text + "--- " + a + "\n+++ " + b + "\n")
	insertions, deletions := linediff.WriteHunks(&text, string(before), string(after))
	p.Text, p.Insertions, p.Deletions = text.String(), p.Insertions+insertions, p.Deletions+deletions
}

// QuotePath writes a path as git does, so that none can pass for a line of the patch.
func QuotePath(path string) string {
	isOdd := func(r rune) bool { return r == '"' || r == '\\' || r == utf8.RuneError || !unicode.IsPrint(r) }
	if !strings.ContainsFunc(path, isOdd) {
		return path
	}
	quoted := []byte{'"'}
	for _, c := range []byte(path) {
		if c >= utf8.RuneSelf || isOdd(rune(c)) {
			quoted = fmt.Appendf(quoted, `\%03o`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}
