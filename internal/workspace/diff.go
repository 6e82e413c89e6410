package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/memory/git"
)

// Patch is a change with its content. Scripts depend on its JSON.
type Patch struct {
	Change
	Insertions int `json:"insertions"`
	Deletions  int `json:"deletions"`
	// Binary also covers a text that is too large to compare, or whose original is gone.
	Binary bool `json:"binary"`
	// Text is what `git apply` takes. It is the guest's, and not safe to print.
	Text string `json:"-"`
}

// Diff calls show for each of the guest's changes at or below the paths, in
// order. It compares with the baseline, so the host's own edits do not show.
func (w *Workspace) Diff(ctx context.Context, paths []string, show func(Patch) error) (work Work, err error) {
	err = w.review(ctx, paths, toShow, func(r *review) error {
		work = r.Work
		_ = r.unlock() // a pager may keep show waiting for hours
		var wanted []file
		for _, c := range r.Changes {
			if !c.guest.IsZero() && c.guest.size <= maxText {
				wanted = append(wanted, c.guest)
			}
		}
		rest := r.Changes
		// showUpTo shows those that need nothing from the guest.
		showUpTo := func(path string) error {
			for ; len(rest) > 0 && rest[0].Path != path; rest = rest[1:] {
				if err := show(r.patch(rest[0], nil, rest[0].guest.IsZero())); err != nil {
					return err
				}
			}
			return nil
		}
		err := r.fetch(ctx, wanted, func(f file, content func(io.Writer) error) error {
			if err := showUpTo(f.path); err != nil {
				return err
			}
			c := rest[0]
			c.guest, rest = f, rest[1:]
			var text bytes.Buffer
			var err error
			if f.size > maxText {
				err = content(io.Discard)
			} else if !f.IsZero() {
				err = content(&text)
				c.guest.ID = git.BlobID(text.Bytes())
			}
			if err != nil && !errors.Is(err, errUnsettled) {
				return err
			}
			return show(r.patch(c, text.Bytes(), err == nil && f.size <= maxText && isText(text.Bytes())))
		})
		if err != nil {
			return err
		}
		return showUpTo("")
	})
	return work, err
}

func (r *review) patch(c Change, after []byte, afterIsText bool) Patch {
	before, beforeIsText := r.originals.text(c.base)
	p := Patch{Change: c, Binary: !beforeIsText || !afterIsText}
	if none := (file{}); !c.base.IsZero() && !c.guest.IsZero() && c.base.IsFile() != c.guest.IsFile() {
		p.add(c.base, none, before, nil) // git has no other way to write that
		p.add(none, c.guest, nil, after)
	} else {
		p.add(c.base, c.guest, before, after)
	}
	return p
}

func (p *Patch) add(from, to file, before, after []byte) {
	a, b := quote("a/"+p.Path), quote("b/"+p.Path)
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
	p.Text += "index " + git.Short(from.ID) + ".." + git.Short(to.ID)
	if from.Mode == to.Mode {
		p.Text += " " + mode(to.Mode)
	}
	if p.Text += "\n"; p.Binary {
		p.Text += "Binary files " + a + " and " + b + " differ\n"
		return
	}
	if strings.Contains(p.Path, " ") { // as git does, for the sake of patch(1)
		a, b = a+"\t", b+"\t"
	}
	hunks := udiff.Unified(a, b, string(before), string(after))
	p.Text += hunks
	if hunks != "" {
		p.Insertions += strings.Count(hunks, "\n+") - 1 // which is the header
		p.Deletions += strings.Count(hunks, "\n-")
	}
}

// quote writes a path as git does, so that none can pass for a line of the patch.
func quote(path string) string {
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
