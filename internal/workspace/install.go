package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// Paths lists the files that a guest would get.
func (p Project) Paths(ctx context.Context) ([]string, error) {
	found, err := p.list(ctx, nil, p.loadExcluded())
	paths := make([]string, len(found.Files))
	for i, f := range found.Files {
		paths[i] = f.Path
	}
	return paths, err
}

// DigestOf returns a digest of the names and contents of those of Paths that match.
func (p Project) DigestOf(ctx context.Context, match func(path string) bool) (string, error) {
	paths, err := p.Paths(ctx)
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	for _, name := range paths {
		if !match(name) {
			continue
		}
		target, err := os.Readlink(filepath.Join(p.Dir, name))
		content := []byte(target)
		if err != nil {
			content, _ = os.ReadFile(filepath.Join(p.Dir, name)) // sending it says what is wrong
		}
		_, _ = fmt.Fprintf(digest, "%q %v\n", name, git.BlobID(content))
	}
	return fmt.Sprintf("%x", digest.Sum(nil)), nil
}

// DigestOfSent returns a digest of the matching files as the host and the guest last shared them.
func (w *Workspace) DigestOfSent(match func(path string) bool) (string, error) {
	b, err := w.load()
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	for _, f := range b.files {
		if match(f.Path) {
			_, _ = fmt.Fprintf(digest, "%q %v\n", f.Path, f.ID)
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil)), nil
}

// Sent lists all that the guest has been sent: the files with git's own folders, and in order the folders that hold them.
func (w *Workspace) Sent() (files, folders []string, _ error) {
	b, err := w.load()
	if err != nil {
		return nil, nil, err
	}
	files = append(filetree.Paths(b.files), ".git", hide.StagingDir)
	for repo := range b.Histories {
		files = append(files, repo+".git")
	}
	holders := map[string]bool{}
	for _, name := range files {
		for dir := path.Dir(name); dir != "." && !holders[dir]; dir = path.Dir(dir) {
			holders[dir] = true
		}
	}
	return files, slices.Sorted(maps.Keys(holders)), nil
}

// replaceInstalled has the edits of a first copy replace whatever the guest has at their paths.
func (p *push) replaceInstalled(has []filetree.File) {
	for i, f := range has {
		if !f.IsZero() && !p.edits[i].host.IsZero() {
			p.edits[i].base = f
		}
	}
}

// DifferingPaths returns, in order, the paths at which the guest's files differ between two lists of its changes.
func DifferingPaths(before, after []Change) []string {
	differing := map[string]git.Entry{}
	for _, c := range before {
		differing[c.Path] = c.guest.Entry
	}
	for _, c := range after {
		if old, isThere := differing[c.Path]; isThere && old == c.guest.Entry {
			delete(differing, c.Path)
		} else {
			differing[c.Path] = c.guest.Entry
		}
	}
	return slices.Sorted(maps.Keys(differing))
}
