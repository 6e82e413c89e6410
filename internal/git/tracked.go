package git

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	gitbinary "github.com/go-git/go-git/v5/utils/binary"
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

// Tracked calls visit for each entry of the index, in the order of their paths.
// Where readIndex may give up, this must
// not: what git tracks decides what leaves the machine. go-git's decoder would
// take several times as long as `git status`.
func (w WorkTree) Tracked(visit func(Staged)) error {
	file := filepath.Join(w.GitDir, "index")
	data, err := mapPath(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(data) }()
	damaged := hint.With(fmt.Errorf("%s is damaged, or of an unknown format", file), "see what `git status` says in %s", w.Top)
	if len(data) < 12 || string(data[:7]) != "DIRC\x00\x00\x00" || data[7] < 2 || data[7] > 4 {
		return damaged
	}
	size := idSize
	if readConfig(filepath.Join(w.CommonDir, "config")).Section("extensions").Option("objectformat") == "sha256" {
		size = sha256.Size
	}
	be, rest := binary.BigEndian, data[12:]
	var path []byte
	for range be.Uint32(data[8:]) {
		start := indexFixed - idSize + size
		if len(rest) < start+4 {
			return damaged
		}
		const flagStage, flagAssumed = 0x3000, 0x8000
		flags := be.Uint16(rest[start-2:])
		e := Staged{Assumed: flags&flagAssumed != 0, Unmerged: flags&flagStage != 0, Size: be.Uint32(rest[36:]), Mtime: int64(be.Uint32(rest[8:]))*1e9 + int64(be.Uint32(rest[12:]))}
		if flags&flagExtended != 0 {
			e.Skipped, start = be.Uint16(rest[start:])&flagSkip != 0, start+2
		}
		kept := 0
		if data[7] == 4 { // a path says how much of the last one to drop
			number := bytes.NewReader(rest[start:])
			drop, err := gitbinary.ReadVariableWidthInt(number)
			if err != nil || drop < 0 || drop > int64(len(path)) {
				return damaged
			}
			kept, start = len(path)-int(drop), len(rest)-number.Len()
		}
		length := bytes.IndexByte(rest[start:], 0)
		next := start + length + 1
		if data[7] < 4 {
			next = (next + 7) &^ 7
		}
		if length < 0 || next > len(rest) {
			return damaged
		}
		path = append(path[:kept], rest[start:start+length]...)
		if e.Path, e.Mode = string(path), filemode.FileMode(be.Uint32(rest[24:])); size == idSize {
			e.ID = ID(rest[40:])
		}
		visit(e)
		rest = rest[next:]
	}
	for ; len(rest) >= 8+size; rest = rest[min(len(rest), 8+int(be.Uint32(rest[4:]))):] {
		if string(rest[:4]) == "link" {
			return hint.With(fmt.Errorf("%s is a split index, which sandbox cannot read", file), "run `git update-index --no-split-index` in %s", w.Top)
		}
	}
	return nil
}
