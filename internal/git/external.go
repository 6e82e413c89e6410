package git

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/hint"
)

// CheckWhole fails if the work tree has content of which history holds only a pointer, in a
// submodule or in Git LFS, because a bundle would omit that content. A clone that has only the
// pointer has nothing to lose, and passes.
func (r *Repo) CheckWhole(s Status) error {
	sizes := r.sizesInLFS()
	for _, e := range s.index {
		switch {
		case e.Mode == filemode.Submodule:
			if files, _ := os.ReadDir(filepath.Join(r.Dir, e.path)); len(files) > 0 {
				return hint.With(fmt.Errorf("%s is a git submodule, whose files a push would leave behind", e.path),
					"in the vault, run `git rm --cached %s` and `git commit`: its files then count as notes, unless .gitignore lists them", e.path)
			}
		case len(sizes) > 0 && e.IsFile() && (sizes[e.stat.size] || e.stat == fileStat{}) && r.isInLFS(e):
			return hint.With(fmt.Errorf("%s is kept by Git LFS, so a push would send only its pointer", e.path),
				"in the vault, take filter=lfs out of .gitattributes, then run `git add --renormalize .`")
		}
	}
	return nil
}

// sizesInLFS returns the sizes of the files in the local LFS store, so that files of other
// sizes need not be read.
func (r *Repo) sizesInLFS() map[uint32]bool {
	store := relativeTo(r.gitPath(""), cmp.Or(r.workTree.Settings().Section("lfs").Option("storage"), "lfs"))
	sizes := map[uint32]bool{}
	_ = filepath.WalkDir(filepath.Join(store, "objects"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				sizes[uint32(info.Size())] = true
			}
		}
		return nil
	})
	return sizes
}

func (r *Repo) isInLFS(e indexEntry) bool {
	const signature = "version https://git-lfs.github.com/spec/"
	if committed, _ := r.Blob(e.ID); !bytes.HasPrefix(committed, []byte(signature)) {
		return false
	}
	file, err := os.Open(filepath.Join(r.Dir, e.path))
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(signature))
	_, _ = io.ReadFull(file, start) // a shorter file is no pointer
	return string(start) != signature
}
