package git

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sort"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/klauspost/compress/zlib"
	"golang.org/x/sys/unix"
)

const (
	packMagic  = "PACK\x00\x00\x00\x02"
	packHeader = len(packMagic) + 4
	idxMagic   = "\xfftOc\x00\x00\x00\x02"
	idxHeader  = len(idxMagic) + 256*4
)

var errBadEntry = errors.New("a pack entry is malformed")

// packEntry is an object as a pack stores it: whole, or as a delta.
type packEntry struct {
	kind       plumbing.ObjectType
	size       int64 // of body, inflated
	baseOffset int64 // of an OFSDeltaObject
	baseID     ID    // of a REFDeltaObject
	body       []byte
	isMapped   bool // body lies in a pack of the repository
}

// parseEntry reads the entry at offset. Its body runs to the end of pack, since
// only inflating it tells where it ends.
func parseEntry(pack []byte, offset int64) (packEntry, error) {
	if offset < int64(packHeader) || offset >= int64(len(pack)) {
		return packEntry{}, errBadEntry
	}
	first, rest := pack[offset], pack[offset+1:]
	e := packEntry{kind: plumbing.ObjectType(first >> 4 & 7), size: int64(first & 15)}
	if first&0x80 != 0 {
		high, n := binary.Uvarint(rest)
		if n <= 0 || high >= 1<<48 {
			return e, errBadEntry
		}
		e.size, rest = e.size|int64(high)<<4, rest[n:]
	}
	switch {
	case e.kind == plumbing.OFSDeltaObject:
		distance := int64(-1)
		for more := true; more; rest = rest[1:] {
			if len(rest) == 0 || distance > offset {
				return e, errBadEntry
			}
			distance, more = (distance+1)<<7|int64(rest[0]&0x7f), rest[0]&0x80 != 0
		}
		if e.baseOffset = offset - distance; distance == 0 {
			return e, errBadEntry
		}
	case e.kind == plumbing.REFDeltaObject && len(rest) >= idSize:
		e.baseID, rest = ID(rest), rest[idSize:]
	case e.kind == plumbing.REFDeltaObject || !e.kind.Valid() || e.kind == 5:
		return e, errBadEntry
	}
	e.body = rest
	return e, nil
}

var inflaters, deflaters sync.Pool

func openZlib(r io.Reader) (io.ReadCloser, error) {
	if z, ok := inflaters.Get().(io.ReadCloser); ok {
		return z, z.(zlib.Resetter).Reset(r, nil)
	}
	return zlib.NewReader(r)
}

// inflate returns the content of e, and cuts e.body to its true length.
func (e *packEntry) inflate() ([]byte, error) {
	const bestRatio = 1032 // deflate's maximum, so a declared size cannot force a larger allocation
	if e.size > int64(len(e.body))*bestRatio {
		return nil, errBadEntry
	}
	src := bytes.NewReader(e.body)
	z, err := openZlib(src)
	if err != nil {
		return nil, errBadEntry
	}
	defer inflaters.Put(z)
	data := make([]byte, e.size+1)
	if _, err := io.ReadFull(z, data[:e.size]); err != nil {
		return nil, errBadEntry
	}
	if n, err := z.Read(data[e.size:]); n != 0 || !errors.Is(err, io.EOF) {
		return nil, errBadEntry
	}
	e.body = e.body[:len(e.body)-src.Len()]
	return data[:e.size], nil
}

func deflated(kind plumbing.ObjectType, data []byte) packEntry {
	var body bytes.Buffer
	if len(data) > 1<<20 { // it may not compress, and a buffer that grew would take twice its size
		body.Grow(len(data) + len(data)>>10)
	}
	z, ok := deflaters.Get().(*zlib.Writer)
	if ok {
		z.Reset(&body)
	} else {
		z = zlib.NewWriter(&body)
	}
	defer deflaters.Put(z)
	_, _ = z.Write(data) // a Buffer takes everything
	_ = z.Close()
	return packEntry{kind: kind, size: int64(len(data)), body: body.Bytes()}
}

// pack is a pack file and its index. Both are memory-mapped, so opening costs the same at any
// size, and the pack stays readable after git deletes it in a repack.
type pack struct {
	path      string // without the extension
	data, idx []byte
	count     int
	layout    func() layout
}

// layout is the order of a pack's entries.
type layout struct {
	byOffset []placed
	rank     []int32 // in byOffset, of each position in the index
}

type placed struct {
	offset   int64
	position int // in the index
}

func (p *pack) readLayout() layout {
	l := layout{make([]placed, p.count), make([]int32, p.count)}
	for i := range l.byOffset {
		l.byOffset[i] = placed{p.offset(i), i}
	}
	slices.SortFunc(l.byOffset, func(a, b placed) int { return cmp.Compare(a.offset, b.offset) })
	for rank, e := range l.byOffset {
		l.rank[e.position] = int32(rank)
	}
	return l
}

func mapFile(f *os.File) ([]byte, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return nil, nil
	}
	return unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
}

func mapPath(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return mapFile(f)
}

func openPack(path string) (*pack, error) {
	p := &pack{path: path}
	var err error
	if p.idx, err = mapPath(path + ".idx"); err == nil {
		p.data, err = mapPath(path + ".pack")
	}
	if len(p.idx) >= idxHeader {
		p.count = p.fanout(255)
	}
	if err == nil && (!bytes.HasPrefix(p.idx, []byte(idxMagic)) || len(p.idx) < idxHeader+p.count*(idSize+8)+2*idSize || len(p.data) < packHeader+idSize) {
		err = fmt.Errorf("%s.pack or its index is damaged", path)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	p.layout = sync.OnceValue(p.readLayout)
	return p, nil
}

func (p *pack) close() {
	_, _ = unix.Munmap(p.data), unix.Munmap(p.idx)
}

func (p *pack) word(at int) uint32 { return binary.BigEndian.Uint32(p.idx[at:]) }
func (p *pack) fanout(b int) int   { return int(p.word(len(idxMagic) + 4*b)) }
func (p *pack) id(i int) ID        { return ID(p.idx[idxHeader+i*idSize:]) }
func (p *pack) crc(i int) uint32   { return p.word(idxHeader + p.count*idSize + 4*i) }

func (p *pack) offset(i int) int64 {
	const large = 1 << 31
	small := p.word(idxHeader + p.count*(idSize+4) + 4*i)
	if at := idxHeader + p.count*(idSize+8) + 8*int(small&^large); small&large != 0 && at+8 <= len(p.idx) {
		return int64(binary.BigEndian.Uint64(p.idx[at:]))
	}
	return int64(small)
}

// find returns the position of id in the index.
func (p *pack) find(id ID) (int, bool) {
	low, high := 0, min(p.fanout(int(id[0])), p.count)
	if id[0] > 0 {
		low = p.fanout(int(id[0]) - 1)
	}
	i, ok := sort.Find(high-low, func(i int) int { return bytes.Compare(id[:], p.idx[idxHeader+(low+i)*idSize:][:idSize]) })
	return low + i, ok
}

// stored returns the entry at position i for copying into another pack: checked,
// cut to its length, and naming its base by ID.
func (p *pack) stored(i int) (packEntry, error) {
	l := p.layout()
	start, end := p.offset(i), int64(len(p.data)-idSize)
	if next := int(l.rank[i]) + 1; next < p.count {
		end = min(end, l.byOffset[next].offset)
	}
	if start < 0 || start >= end || crc32.ChecksumIEEE(p.data[start:end]) != p.crc(i) {
		return packEntry{}, fmt.Errorf("object %s in %s.pack is damaged", p.id(i), p.path)
	}
	e, err := parseEntry(p.data[:end], start)
	e.isMapped = true
	if err == nil && e.kind == plumbing.OFSDeltaObject {
		n, ok := sort.Find(p.count, func(n int) int { return cmp.Compare(e.baseOffset, l.byOffset[n].offset) })
		if !ok {
			return e, errBadEntry
		}
		e.baseID = p.id(l.byOffset[n].position)
	}
	return e, err
}
