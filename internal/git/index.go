package git

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strings"

	gitbinary "github.com/go-git/go-git/v5/utils/binary"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sys/unix"
)

// index is git's index, sorted by path. For a vault it is only a cache of which files need no
// reading, so an unreadable index counts as empty.
type index []indexEntry

type indexEntry struct {
	path string
	Entry
	stat fileStat
	skip bool // tells git that the entry is absent from the work tree on purpose
}

// fileStat is what git compares to see that a file is unchanged.
type fileStat struct {
	ctime, mtime             uint64 // seconds in the upper half, nanoseconds in the lower
	dev, ino, uid, gid, size uint32
}

func statOf(st *unix.Stat_t) fileStat {
	stamp := func(t unix.Timespec) uint64 { return uint64(t.Sec)<<32 | uint64(t.Nsec) }
	return fileStat{stamp(st.Ctim), stamp(st.Mtim), uint32(st.Dev), uint32(st.Ino), st.Uid, st.Gid, uint32(st.Size)}
}

const (
	indexFixed   = 62 // bytes of an entry before its name
	flagAssumed  = 0x8000
	flagExtended = 0x4000
	flagStage    = 0x3000
	flagLength   = 0x0fff
	flagSkip     = 0x4000 // among the extended flags
)

// parseIndex calls visit for each entry of an index of version 2, 3 or 4 whose IDs
// have hashSize bytes. It returns what follows the entries, and false if data is
// malformed. go-git's decoder would take several times as long as `git status`.
func parseIndex(data []byte, hashSize int, visit func(e indexEntry, flags uint16)) (extensions []byte, ok bool) {
	if len(data) < 12 || string(data[:7]) != "DIRC\x00\x00\x00" || data[7] < 2 || data[7] > 4 {
		return nil, false
	}
	be, version, rest := binary.BigEndian, data[7], data[12:]
	var path []byte
	for range be.Uint32(data[8:]) {
		start := indexFixed - idSize + hashSize
		if len(rest) < start+2 {
			return nil, false
		}
		e := indexEntry{stat: fileStat{be.Uint64(rest), be.Uint64(rest[8:]), be.Uint32(rest[16:]), be.Uint32(rest[20:]),
			be.Uint32(rest[28:]), be.Uint32(rest[32:]), be.Uint32(rest[36:])}}
		if e.Mode = filemode.FileMode(be.Uint32(rest[24:])); hashSize == idSize {
			e.ID = ID(rest[40:])
		}
		flags := be.Uint16(rest[start-2:])
		if flags&flagExtended != 0 {
			e.skip, start = be.Uint16(rest[start:])&flagSkip != 0, start+2
		}
		shared := 0
		if version == 4 { // each path begins with how many bytes of the previous path to drop
			number := bytes.NewReader(rest[start:])
			drop, err := gitbinary.ReadVariableWidthInt(number)
			if err != nil || drop < 0 || drop > int64(len(path)) {
				return nil, false
			}
			shared, start = len(path)-int(drop), len(rest)-number.Len()
		}
		length := bytes.IndexByte(rest[start:], 0)
		next := start + length + 1
		if version < 4 {
			next = (next + 7) &^ 7
		}
		if length < 0 || next > len(rest) {
			return nil, false
		}
		path = append(path[:shared], rest[start:start+length]...)
		e.path, rest = string(path), rest[next:]
		visit(e, flags)
	}
	return rest, true
}

// readIndex returns a vault's index, or nil if it cannot be read.
func readIndex(path string) index {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, err := mapFile(f)
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Munmap(data) }()
	var st unix.Stat_t
	end := len(data) - idSize
	if end < 12 || unix.Fstat(int(f.Fd()), &st) != nil {
		return nil
	}
	if sum := ID(data[end:]); !sum.IsZero() && sum != sha1.Sum(data[:end]) { // git can be told to leave it zero
		return nil
	}
	written := statOf(&st).mtime
	entries := make(index, 0, min(int(binary.BigEndian.Uint32(data[8:])), end/indexFixed))
	if _, ok := parseIndex(data[:end], idSize, func(e indexEntry, _ uint16) {
		if e.stat.mtime >= written {
			e.stat = fileStat{} // the file may have changed again within the same tick
		}
		entries = append(entries, e)
	}); !ok {
		return nil
	}
	return entries
}

func (x index) writeTo(file io.Writer) error {
	const chunk = 256 << 10
	be, sum, version := binary.BigEndian, sha1.New(), uint32(2)
	if slices.ContainsFunc(x, func(e indexEntry) bool { return e.skip }) {
		version = 3
	}
	data := be.AppendUint32(be.AppendUint32([]byte("DIRC"), version), uint32(len(x)))
	for _, e := range x {
		if len(data) > chunk {
			if _, err := io.MultiWriter(file, sum).Write(data); err != nil {
				return err
			}
			data = data[:0]
		}
		start := len(data)
		data = be.AppendUint64(be.AppendUint64(data, e.stat.ctime), e.stat.mtime)
		for _, word := range [...]uint32{e.stat.dev, e.stat.ino, uint32(e.Mode), e.stat.uid, e.stat.gid, e.stat.size} {
			data = be.AppendUint32(data, word)
		}
		data = append(data, e.ID[:]...)
		if flags := uint16(min(len(e.path), flagLength)); e.skip {
			data = be.AppendUint16(be.AppendUint16(data, flags|flagExtended), flagSkip)
		} else {
			data = be.AppendUint16(data, flags)
		}
		data = append(data, e.path...)
		data = append(data, make([]byte, 8-(len(data)-start)%8)...)
	}
	sum.Write(data)
	_, err := file.Write(sum.Sum(data))
	return err
}

// with returns a copy of x in which the sorted edits replace the entries of the same
// paths. An edit with the zero Entry removes its path.
func (x index) with(edits index) index {
	all := slices.Clone(edits)
	for _, e := range x {
		if rest := edits.from(e.path); len(rest) == 0 || rest[0].path != e.path {
			all = append(all, e)
		}
	}
	all = slices.DeleteFunc(all, indexEntry.IsZero)
	slices.SortFunc(all, func(a, b indexEntry) int { return strings.Compare(a.path, b.path) })
	return all
}

// from returns the entries from path onward.
func (x index) from(path string) index {
	at, _ := slices.BinarySearchFunc(x, path, func(e indexEntry, path string) int { return strings.Compare(e.path, path) })
	return x[at:]
}

// take returns the entry for a name in dir, or one with only that path, and
// drops those up to it. It is quickest when that is the first entry.
func (x *index) take(dir, name string) indexEntry {
	isFirst := func() bool {
		return len(*x) > 0 && strings.HasPrefix((*x)[0].path, dir) && (*x)[0].path[len(dir):] == name
	}
	if !isFirst() {
		if *x = x.from(dir + name); !isFirst() {
			return indexEntry{path: dir + name}
		}
	}
	e := (*x)[0]
	*x = (*x)[1:]
	return e
}
