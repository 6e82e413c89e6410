package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// A file with a git filter has two forms: the working form, and the form that git stores. The
// host never runs a filter, because it runs no command that a project names. A guest gets the
// working form only if that is known to be no more secret than the stored form. Any other
// filter is assumed to encrypt, and the guest gets the stored form.

const lfsFilter = "lfs"

func isPlainFilter(name string) bool {
	name = strings.ToLower(name)
	return name == lfsFilter || slices.ContainsFunc([]string{"nbstrip", "notebook", "jupy", "keyword"}, func(word string) bool { return strings.Contains(name, word) })
}

// activeFilters returns the filters in use that have a command. git ignores the others.
func (r *hostRepo) activeFilters() []string {
	return slices.DeleteFunc(r.rules().Values("filter"), func(name string) bool {
		driver := r.settings().Section("filter").Subsection(name)
		return !driver.HasOption("clean") && !driver.HasOption("smudge") && !driver.HasOption("process")
	})
}

// filterOf returns the filter of a path, or "".
func (r *hostRepo) filterOf(path string) string {
	if r == nil || len(r.filters()) == 0 {
		return ""
	}
	if name := r.rules().Value(r.GitPath(path), "filter"); filetree.HasPath(r.filters(), name) {
		return name
	}
	return ""
}

// encrypts reports whether a path has a filter that may encrypt it.
func (r *hostRepo) encrypts(path string) bool {
	name := r.filterOf(path)
	return name != "" && !isPlainFilter(name)
}

// substituteEncrypted replaces each encrypted file in the listing with its stored form. An
// encrypted file that git has not stored is dropped from the listing.
func (s *session) substituteEncrypted() error {
	wasEncrypted := func(f filetree.File) bool { return f.Stamp == flagEncrypted }
	encrypts := func(r *hostRepo) bool {
		return slices.ContainsFunc(r.filters(), func(name string) bool { return !isPlainFilter(name) })
	}
	if !slices.ContainsFunc(s.repos, encrypts) && !slices.ContainsFunc(s.excluded, wasEncrypted) {
		return nil
	}
	include, encrypted := hide.NewRules(nil, s.Include).IncludePatterns, map[string]*filetree.ListedFile{}
	for i, f := range s.found.Files {
		if f.IsFile() && (s.repoOf(f.Path).encrypts(f.Path) || wasEncrypted(filetree.Find(s.excluded, f.Path))) && !include.Match(f.Path, false) {
			encrypted[f.Path] = &s.found.Files[i]
		}
	}
	for _, r := range s.repos {
		err := r.Tracked(func(e git.Staged) {
			path, inside := r.ProjectPath(e.Path)
			f := encrypted[path]
			if !inside || f == nil || !r.has(e.ID) {
				return
			}
			if !r.encrypts(path) {
				// The filter rule is gone, and the user may have committed the plaintext.
				if now, _ := s.host.StatAndHash(path); now.ID == e.ID {
					delete(encrypted, path)
					return
				}
			}
			if size, err := r.store().BlobSize(e.ID); err == nil {
				f.ID, f.Size, f.Stamp, f.Encrypted = e.ID, size, 0, true
			}
		})
		if err != nil {
			return err
		}
	}
	for path := range encrypted {
		s.found.Hidden = append(s.found.Hidden, hide.Path{Path: path, Reason: hide.Encrypted})
	}
	s.found.Files = slices.DeleteFunc(slices.Clone(s.found.Files), func(f filetree.ListedFile) bool { return encrypted[f.Path] != nil && !f.Encrypted })
	return nil
}

// filteredFiles returns the guest's filtered files that git would report as unchanged. stale
// names those whose stat data in the index is out of date.
func (s *session) filteredFiles(r *hostRepo, inGuest func(path string) filetree.File) (forms []protocol.FilteredFile, stale wire.Strings, err error) {
	err = r.Tracked(func(e git.Staged) {
		path := r.Path + e.Path
		f, _ := s.listed(path)
		sent := inGuest(path)
		if !f.IsFile() || f.Encrypted || !sent.IsFile() || sent.ID == e.ID || sent.Size != f.Size || r.filterOf(path) == "" {
			return
		}
		if isFresh := e.Mtime == f.Mtime && e.Size == uint32(f.Size); !isFresh {
			if r.filterOf(path) != lfsFilter || !s.isPointerTo(e.ID, f.File) {
				return
			}
			stale = append(stale, e.Path)
		}
		forms = append(forms, protocol.FilteredFile{Path: wire.String(e.Path), Working: sent.ID.String(), Stored: e.ID.String()})
	})
	return forms, stale, err
}

// lfsPointer is the start of the pointer that git stores in place of an LFS file.
const lfsPointer = "version https://git-lfs.github.com/spec/"

// pointerTo reads a file, and returns its LFS object name and its pointer.
func pointerTo(content func(io.Writer) error, size int64) (name string, pointer []byte, err error) {
	sum := sha256.New()
	err = content(sum)
	name = fmt.Sprintf("%x", sum.Sum(nil))
	return name, fmt.Appendf(nil, "%sv1\noid sha256:%s\nsize %d\n", lfsPointer, name, size), err
}

func (s *session) isPointerTo(id git.ID, f filetree.File) bool {
	r, err := s.host.Open(f)
	if err != nil {
		return false
	}
	defer r.Close()
	_, pointer, err := pointerTo(func(w io.Writer) error { _, err := io.Copy(w, r); return err }, f.Size)
	return err == nil && git.BlobID(pointer) == id
}

// storeInLFS does what the filter would: it adds a file to the repository's LFS
// storage, and returns the pointer.
func (r *hostRepo) storeInLFS(content func(io.Writer) error, size int64) ([]byte, error) {
	storage := filepath.Join(r.CommonDir, "lfs")
	if own := r.settings().Section("lfs").Option("storage"); filepath.IsAbs(own) {
		storage = own
	} else if own != "" {
		storage = filepath.Join(r.CommonDir, own)
	}
	if err := os.MkdirAll(filepath.Join(storage, "tmp"), 0o777); err != nil {
		return nil, err
	}
	out, err := os.CreateTemp(filepath.Join(storage, "tmp"), "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(out.Name())
	defer out.Close()
	name, pointer, err := pointerTo(func(sum io.Writer) error { return content(io.MultiWriter(sum, out)) }, size)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(storage, "objects", name[:2], name[2:4])
	if err := errors.Join(out.Chmod(0o644), out.Sync(), os.MkdirAll(dir, 0o777)); err != nil {
		return nil, err
	}
	return pointer, durable.Rename(out.Name(), filepath.Join(dir, name))
}
