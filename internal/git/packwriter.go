package git

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	gitbinary "github.com/go-git/go-git/v5/utils/binary"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
)

// maxChain bounds the deltas between an object and a whole one, as in git.
const maxChain = 50

// packWriter appends entries to a temporary file.
type packWriter struct {
	file    *os.File
	buf     *bufio.Writer
	start   int64 // of the pack in the file
	size    int64 // of the pack so far
	written map[ID]written

	// borrows makes the writer refer to memory-mapped bodies instead of copying them. Such a
	// pack must be completed with splice.
	borrows       bool
	borrowed      []borrowedRange
	borrowedBytes int64 // their bytes
}

type written struct {
	offset int64
	crc    uint32
	chain  int
	// The fields needed to read the entry back:
	kind                 plumbing.ObjectType
	base                 ID
	size, body, bodySize int64
}

func (r *Repo) newPackWriter(preamble string) (*packWriter, error) {
	f, err := r.tempFile()
	if err != nil {
		return nil, err
	}
	w := &packWriter{file: f, buf: bufio.NewWriterSize(f, 256<<10), start: int64(len(preamble)), size: int64(packHeader), written: map[ID]written{}}
	_, err = w.buf.WriteString(preamble + packMagic + "\x00\x00\x00\x00") // finish fills in the count
	return w, err
}

func (w *packWriter) has(id ID) bool {
	_, ok := w.written[id]
	return ok
}

// add appends e. A delta names its base in e.baseID; if that is not in this
// pack already, the pack becomes thin.
func (w *packWriter) add(id ID, e packEntry) error {
	record := written{offset: w.size, kind: e.kind, base: e.baseID, size: e.size, bodySize: int64(len(e.body))}
	var reference bytes.Buffer
	if e.kind.IsDelta() {
		base, inside := w.written[e.baseID]
		record.chain = base.chain + 1
		if inside {
			e.kind = plumbing.OFSDeltaObject
			_ = gitbinary.WriteVariableWidthInt(&reference, w.size-base.offset)
		} else {
			e.kind = plumbing.REFDeltaObject
			reference.Write(e.baseID[:])
		}
	}
	header := append(make([]byte, 0, 32), byte(e.kind)<<4|byte(e.size&15))
	if e.size > 15 {
		header[0] |= 0x80
		header = binary.AppendUvarint(header, uint64(e.size>>4))
	}
	header = append(header, reference.Bytes()...)
	if !w.borrows { // only an index needs it
		record.crc = crc32.Update(crc32.ChecksumIEEE(header), crc32.IEEETable, e.body)
	}
	record.body = w.size + int64(len(header))
	w.written[id], w.size = record, record.body+record.bodySize
	_, _ = w.buf.Write(header) // the next Write or Flush repeats any error
	if w.borrows && e.isMapped {
		w.borrowed, w.borrowedBytes = append(w.borrowed, borrowedRange{w.start + record.body - w.borrowedBytes, e.body}), w.borrowedBytes+record.bodySize
		return nil
	}
	_, err := w.buf.Write(e.body)
	return err
}

// entry reads back what add wrote.
func (w *packWriter) entry(id ID) (packEntry, error) {
	record := w.written[id]
	e := packEntry{kind: record.kind, size: record.size, baseID: record.base, body: make([]byte, record.bodySize)}
	if err := w.buf.Flush(); err != nil {
		return e, err
	}
	_, err := w.file.ReadAt(e.body, w.start+record.body)
	return e, err
}

// mapCounted fills in the count of entries, and maps the file.
func (w *packWriter) mapCounted() ([]byte, error) {
	if err := w.buf.Flush(); err != nil {
		return nil, err
	}
	count := binary.BigEndian.AppendUint32(nil, uint32(len(w.written)))
	if _, err := w.file.WriteAt(count, w.start+int64(len(packMagic))); err != nil {
		return nil, err
	}
	return mapFile(w.file)
}

// finish completes the pack and returns its checksum.
func (w *packWriter) finish() (ID, error) {
	data, err := w.mapCounted()
	if err != nil {
		return ID{}, err
	}
	sum := sha1.Sum(data[w.start:])
	_, err = w.file.Write(sum[:])
	return sum, errors.Join(err, unix.Munmap(data))
}

// install makes the pack a durable part of d and returns its path, without the
// extension. The index comes last, because a pack without one is ignored.
func (w *packWriter) install(d *objectStore) (string, error) {
	sum, err := w.finish()
	if err != nil {
		return "", err
	}
	synced := make(chan error, 1)
	go func() { synced <- w.file.Sync() }()
	var index idxfile.Writer
	for id, record := range w.written {
		index.Add(id, uint64(record.offset), record.crc)
	}
	if err := index.OnFooter(sum); err != nil {
		return "", err
	}
	table, err := index.Index()
	if err != nil {
		return "", err
	}
	var encoded bytes.Buffer
	if _, err := idxfile.NewEncoder(&encoded).Encode(table); err != nil {
		return "", err
	}
	path := filepath.Join(d.dir, "pack", "pack-"+sum.String())
	if err := <-synced; err != nil {
		return "", err
	}
	if err := os.Rename(w.file.Name(), path+".pack"); err != nil {
		return "", err
	}
	if err := durable.WriteFile(path+".idx", encoded.Bytes(), 0o444); err != nil {
		return "", err
	}
	return path, d.rescan()
}

func (w *packWriter) discard() { removeTemp(w.file) }

func removeTemp(f *os.File) {
	_, _ = os.Remove(f.Name()), f.Close()
}
