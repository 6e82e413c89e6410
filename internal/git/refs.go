package git

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/safefs"
)

// These functions take the directory that holds refs/ and packed-refs, which is
// .git in a vault and WorkTree.CommonDir in a project.

// readRefs returns every ref that names an object, and no symbolic ref.
func readRefs(gitDir string) (map[string]ID, error) {
	loose := map[string]ID{}
	// Loose refs are read first, since git packs a ref before it removes the loose file.
	err := fs.WalkDir(os.DirFS(gitDir), "refs", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(name, ".lock") && entry.Name()[0] != '.' {
			var data []byte
			data, err = os.ReadFile(filepath.Join(gitDir, name))
			if id, notID := ParseID(strings.TrimSpace(string(data))); notID == nil {
				loose[name] = id
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	refs, err := readPackedRefs(gitDir, "")
	maps.Copy(refs, loose)
	return refs, err
}

// readRef returns the object that one ref names, or the zero ID if there is no such ref.
func readRef(gitDir, name string) (ID, error) {
	data, err := os.ReadFile(filepath.Join(gitDir, name))
	if errors.Is(err, fs.ErrNotExist) {
		refs, err := readPackedRefs(gitDir, name)
		return refs[name], err
	} else if err != nil {
		return ID{}, err
	}
	return ParseID(strings.TrimSpace(string(data)))
}

// readPackedRefs skips malformed lines, except the line of the ref required: a
// damaged branch must not be mistaken for a branch without commits.
func readPackedRefs(gitDir, required string) (map[string]ID, error) {
	refs := map[string]ID{}
	data, err := os.ReadFile(filepath.Join(gitDir, "packed-refs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return refs, err
	}
	for line := range strings.Lines(string(data)) {
		hex, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !strings.HasPrefix(name, "refs/") || !safefs.ValidPath(name) {
			continue
		}
		if id, err := ParseID(hex); err == nil {
			refs[name] = id
		} else if name == required {
			return refs, err
		}
	}
	return refs, nil
}
