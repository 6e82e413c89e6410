package memory

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/memory/text"
)

// Write makes or replaces the note at p in a commit of its own, and reports
// whether it is new. An old note keeps its encoding and its line endings. The
// writer need not be trusted: it can plant no more than [Vault.Admit] takes.
func (v *Vault) Write(ctx context.Context, p, content, message string) (isNew bool, err error) {
	if !git.ValidPath(p) || strings.Contains("/"+p, "/.") || strings.ContainsFunc(p, unicode.IsControl) || path.Ext(p) != ".md" {
		err := fmt.Errorf("%q cannot be the path of a note", p)
		return false, hint.With(err, "give one from the top of the vault, such as knowledge/facts/staging.md, in which no name starts with a dot")
	}
	err = v.Repo.Update(ctx, func(t *git.Txn) error {
		if _, err := v.commit(ctx, t, ""); err != nil {
			return err
		}
		var old []byte
		e := t.Entry(p)
		if isNew = !e.IsFile(); !isNew {
			if old, err = v.Repo.Blob(e.ID); err != nil || bytes.Equal(text.Replace(old, content), old) {
				return err
			}
		} else if obstacle := v.obstacle(t, p); obstacle != "" {
			return hint.With(fmt.Errorf("%s is in the way of that note", obstacle), "choose another path")
		}
		if message = strings.TrimSpace(message); message == "" {
			message = "Update " + notes.Name(p)
		}
		return v.apply(ctx, t, notes.Edits{Writes: map[string][]byte{p: text.Replace(old, content)}}, message)
	})
	return isNew, err
}

// obstacle returns what a checkout would set aside for a new file at p: a folder,
// a link or an ignored file there, or what is no folder above it.
func (v *Vault) obstacle(t *git.Txn, p string) string {
	for at := p; at != "."; at = path.Dir(at) {
		info, err := os.Lstat(filepath.Join(v.Dir, at))
		if !t.Entry(at).IsZero() || err == nil && (at == p || !info.IsDir()) {
			return at
		}
	}
	return ""
}
