package workspace

import (
	"context"
	"errors"
	"io"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// Patch is a change with its content. Scripts depend on its JSON.
type Patch struct {
	Change
	Insertions int `json:"insertions"`
	Deletions  int `json:"deletions"`
	// Binary is also set for a text that is too large to compare, or whose base version is
	// lost.
	Binary bool `json:"binary"`
	// Text is input for `git apply`. It comes from the guest, and is not safe to print.
	Text string `json:"-"`
}

// Diff calls show for each of the guest's changes at or below the paths, in order. Each file
// is compared with the version that it was made from, so the host's own edits do not appear.
func (w *Workspace) Diff(ctx context.Context, paths []string, show func(Patch) error) (work Work, err error) {
	err = w.review(ctx, optionsFor(paths), func(r *review) error {
		work = r.Work
		_ = r.unlock() // a pager may keep show waiting for hours
		var wanted []filetree.File
		for _, c := range r.Changes {
			if !c.guest.IsZero() && c.guest.Size <= filetree.MaxText {
				wanted = append(wanted, c.guest)
			}
		}
		rest := r.Changes
		// showUpTo shows the changes before path, which need no content from the guest.
		showUpTo := func(path string) error {
			for ; len(rest) > 0 && rest[0].Path != path; rest = rest[1:] {
				if err := show(r.patch(rest[0], nil, rest[0].guest.IsZero())); err != nil {
					return err
				}
			}
			return nil
		}
		err := r.fetch(ctx, wanted, wire.FetchRequest{}, func(f filetree.Stat, content func(io.Writer) error) error {
			if err := showUpTo(f.Path); err != nil {
				return err
			}
			after, err := readVersion(f, content, filetree.MaxText)
			if err != nil && !errors.Is(err, errChangedDuringRead) {
				return err
			}
			c := rest[0]
			c.guest, rest = after.File, rest[1:]
			return show(r.patch(c, after.data, err == nil && (after.isText || after.IsZero())))
		})
		if err != nil {
			return err
		}
		return showUpTo("")
	})
	return work, err
}

func (r *review) patch(c Change, after []byte, afterIsText bool) Patch {
	base := r.texts.version(c.base)
	before := base.data
	p := Patch{Change: c, Binary: !base.isText && !base.IsZero() || !afterIsText}
	patch := git.NewPatch(git.Change{Path: c.Path, Old: c.base.Entry, New: c.guest.Entry}, before, after, p.Binary)
	p.Text, p.Insertions, p.Deletions = patch.Text, patch.Insertions, patch.Deletions
	return p
}
