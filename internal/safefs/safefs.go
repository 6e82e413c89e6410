// Package safefs confines paths that come from a guest or a remote. It answers
// three questions: does a path stay inside its directory, does it pass through
// .git, where git would run what it finds, and can it be reached without
// following a symbolic link.
//
// os.Root alone does not answer the last two: it follows a link that stays
// inside the root, and such a link may lead to .git.
package safefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName is the longest file name that Linux filesystems store, in bytes.
const MaxName = 255

// IsLocal reports whether p is "." or a clean relative path without "..". Unlike
// fs.ValidPath, it accepts names that are not UTF-8.
func IsLocal(p string) bool { return fs.ValidPath(strings.ToValidUTF8(p, "?")) }

// ValidPath reports whether p may name a file in a git work tree: every component
// is a ValidName.
func ValidPath(p string) bool {
	for name := range strings.SplitSeq(p, "/") {
		if !ValidName(name) {
			return false
		}
	}
	return true
}

// ValidName reports whether name is a single path component that a filesystem can
// store, and is none of ".", ".." and ".git".
func ValidName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= MaxName && !strings.ContainsAny(name, "/\x00") && !IsDotGit(name)
}

// HasDotGit reports whether IsDotGit holds for any component of p.
func HasDotGit(p string) bool { return slices.ContainsFunc(strings.Split(p, "/"), IsDotGit) }

// IsDotGit reports whether some filesystem would treat name as ".git".
// Case-folding filesystems skip invisible characters. NTFS has short names and
// alternate streams, and drops trailing dots and spaces.
func IsDotGit(name string) bool {
	if name == "" || !strings.Contains(name, "~") && !strings.Contains(name, `\`) && name[0] != '.' && name[0] < utf8.RuneSelf {
		return false
	}
	for part := range strings.SplitSeq(name, `\`) {
		part, _, _ = strings.Cut(part, ":")
		part = strings.Map(func(r rune) rune {
			if r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
				return -1
			}
			return unicode.ToLower(r)
		}, part)
		if part = strings.TrimRight(part, ". "); part == ".git" || part == "git~1" {
			return true
		}
	}
	return false
}

// NotDirError reports a path component that is missing, or is not a directory. A
// symbolic link to a directory does not count as one.
type NotDirError struct {
	Path    string
	Missing bool
}

func (e NotDirError) Error() string { return e.Path + " is not a directory" }

// OpenDir opens the directory p without following a link. parent must be the
// directory that holds p: only p's last component is resolved, and the rest
// appears in a NotDirError.
func OpenDir(parent *os.Root, p string) (*os.Root, error) {
	name := path.Base(p)
	info, err := parent.Lstat(name)
	if missing := errors.Is(err, fs.ErrNotExist); missing || err == nil && !info.IsDir() {
		return nil, NotDirError{p, missing}
	} else if err != nil {
		return nil, err
	}
	return parent.OpenRoot(name)
}

// IsRealDir reports whether dir, a local path, is a directory below root that is
// reached without any link.
func IsRealDir(root *os.Root, dir string) bool {
	if dir == "." {
		return true
	}
	info, err := root.Lstat(dir)
	return err == nil && info.IsDir() && IsRealDir(root, path.Dir(dir))
}

// OpenRoot is os.OpenRoot for an absolute path that had no links when it was
// recorded. It fails if one has appeared since, because a guest that shares a
// parent directory could have pointed that link anywhere.
func OpenRoot(dir string) (*os.Root, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	top, err := root.Open(".")
	if err == nil {
		defer top.Close()
		var actual string
		if actual, err = RealPath(top); err == nil && !strings.EqualFold(actual, dir) {
			err = fmt.Errorf("%s has become a link to %s", dir, actual)
		}
	}
	if err != nil {
		_ = root.Close()
		return nil, err
	}
	return root, nil
}

// ProcPath returns a path that names the open file f even after a rename or an unlink.
func ProcPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }

// RealPath asks the kernel where f is, whichever links were followed to open it.
func RealPath(f *os.File) (string, error) { return os.Readlink(ProcPath(f)) }
