package git

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
)

// Staged is an entry of a work tree's index.
type Staged struct {
	Path string
	// Entry has the zero ID in a repository that uses SHA-256.
	Entry
	// Skipped is git's skip-worktree bit, and Unmerged marks one side of a conflict.
	Skipped, Unmerged bool
	// Assumed is the assume-unchanged bit.
	Assumed bool
	// Size and Mtime are the file's when git last saw it unchanged. Size is cut to 32 bits.
	Size  uint32
	Mtime int64
}

// Tracked calls visit for each entry of the index, in path order. Unlike readIndex,
// it fails if the index cannot be read, because tracked files leave the machine.
func (w WorkTree) Tracked(visit func(Staged)) error {
	file := filepath.Join(w.GitDir, "index")
	data, err := mapPath(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(data) }()
	size := idSize
	if readConfig(filepath.Join(w.CommonDir, "config")).Section("extensions").Option("objectformat") == "sha256" {
		size = sha256.Size
	}
	rest, ok := parseIndex(data, size, func(e indexEntry, flags uint16) {
		visit(Staged{
			Path: e.path, Entry: e.Entry, Skipped: e.skip, Unmerged: flags&flagStage != 0, Assumed: flags&flagAssumed != 0,
			Size: e.stat.size, Mtime: int64(e.stat.mtime>>32)*1e9 + int64(uint32(e.stat.mtime)),
		})
	})
	if !ok {
		return hint.With(fmt.Errorf("%s is damaged, or of an unknown format", file), "see what `git status` says in %s", w.Top)
	}
	for ; len(rest) >= 8+size; rest = rest[min(len(rest), 8+int(binary.BigEndian.Uint32(rest[4:]))):] {
		if string(rest[:4]) == "link" {
			return hint.With(fmt.Errorf("%s is a split index, which sandbox cannot read", file), "run `git update-index --no-split-index` in %s", w.Top)
		}
	}
	return nil
}
