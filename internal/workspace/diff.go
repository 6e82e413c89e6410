package workspace

import (
	"bytes"
	"context"
	"errors"
	"io"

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
	patch := git.NewPatch(git.Change{Path: c.Path, Old: c.base.Entry, New: c.guest.Entry}, before, after, p.Binary)
	p.Text, p.Insertions, p.Deletions = patch.Text, patch.Insertions, patch.Deletions
	return p
}
