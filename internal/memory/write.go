package memory

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/text"
)

// Version identifies the text of a note. The zero Version means that the note does not exist.
type Version git.ID

// VersionOf returns the version of a note's text as it is shown, masked or not.
func (v *Vault) VersionOf(ctx context.Context, shown string) Version {
	return Version(git.BlobID([]byte(v.Mask(ctx, shown))))
}

// Write fails with one of these unless the note is as its caller last saw it.
var (
	ErrUnseen  = errors.New("has a version that you have not read")
	ErrDeleted = errors.New("was deleted or moved after you read it")
)

// Written is the result of Write.
type Written struct {
	IsNew   bool
	Version Version
}

// Write creates the note at p, or replaces it if its version is seen, in a commit of
// its own. An existing note keeps its encoding and line endings. The writer need not
// be trusted: Write accepts no file that [Vault.Admit] would refuse.
func (v *Vault) Write(ctx context.Context, p, content, message string, seen Version) (result Written, err error) {
	if !safefs.ValidPath(p) || strings.Contains("/"+p, "/.") || strings.ContainsFunc(p, unicode.IsControl) || path.Ext(p) != ".md" {
		err := fmt.Errorf("%q cannot be the path of a note", p)
		return result, hint.With(err, "give one from the top of the vault, such as knowledge/facts/staging.md, in which no name starts with a dot")
	}
	err = v.Repo.Update(ctx, func(t *git.Txn) error {
		if _, err := v.commit(ctx, t, ""); err != nil {
			return err
		}
		var old []byte
		e := t.Entry(p)
		if e.IsFile() {
			if old, err = v.Repo.Blob(e.ID); err != nil {
				return err
			}
		} else if obstacle := v.obstacle(t, p); obstacle != "" {
			return hint.With(fmt.Errorf("%s is in the way of that note", obstacle), "choose another path")
		}
		data := text.Replace(old, content)
		switch result = (Written{!e.IsFile(), v.VersionOf(ctx, text.Read(data))}); {
		case result.IsNew && seen != Version{}:
			return fmt.Errorf("%s %w", p, ErrDeleted)
		case result.IsNew:
		case bytes.Equal(data, old):
			return nil
		case seen != v.VersionOf(ctx, text.Read(old)):
			return fmt.Errorf("%s %w", p, ErrUnseen)
		}
		message := cmp.Or(strings.TrimSpace(message), "Update "+notes.Name(p))
		return v.apply(ctx, t, notes.Edits{Writes: map[string][]byte{p: data}}, message)
	})
	return result, err
}

// obstacle returns the path that blocks a new file at p, or "": a folder, a link or
// an ignored file at p, or a parent that is not a folder.
func (v *Vault) obstacle(t *git.Txn, p string) string {
	for at := p; at != "."; at = path.Dir(at) {
		info, err := os.Lstat(filepath.Join(v.Dir, at))
		if !t.Entry(at).IsZero() || err == nil && (at == p || !info.IsDir()) {
			return at
		}
	}
	return ""
}
