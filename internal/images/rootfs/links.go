package rootfs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
)

// The EROFS writer has no hard links, and a copy for each name would make
// BusyBox's image 400 times its size. So every name but the first is written
// as an empty file, and its directory entry is then pointed at the first's inode.

// hardLinks returns the names of each node that has several, in the order of a walk.
func (t *Tree) hardLinks() map[*node][]string {
	names := map[*node][]string{}
	_ = t.root.walk("/", func(name string, n *node) error {
		names[n] = append(names[n], name)
		return nil
	})
	maps.DeleteFunc(names, func(_ *node, names []string) bool { return len(names) == 1 })
	return names
}

// The parts of EROFS that lead to a directory entry, as in Linux's erofs_fs.h.
const (
	superblockAt = 1024
	blockSize    = 4096
	inodeSlot    = 32
	layoutInline = 2
)

type superblock struct {
	_         [14]byte
	RootInode uint16
	_         [24]byte
	MetaBlock uint32
}

// inode is the start of both the compact and the extended form.
type inode struct {
	Format, XattrWords uint16
	_                  [4]byte
	Size               uint32
	_                  [4]byte
	DataBlock          uint32
}

type dirent struct {
	Inode   uint64
	NameAt  uint16
	Type, _ uint8
}

// placedDirent is a dirent, and where it is in the image.
type placedDirent struct {
	dirent
	at int64
}

// directories reads the directories of an image that was just written.
type directories struct {
	image *os.File
	super superblock
	known map[string]map[string]placedDirent
}

func joinLinks(image *os.File, links map[*node][]string) error {
	d := directories{image: image, known: map[string]map[string]placedDirent{}}
	if err := d.decode(superblockAt, &d.super); err != nil {
		return err
	}
	for _, names := range links {
		first, err := d.find(names[0])
		if err != nil {
			return err
		}
		for _, name := range names[1:] {
			other, err := d.find(name)
			if err != nil {
				return err
			}
			other.Inode, other.Type = first.Inode, first.Type
			joined, _ := binary.Append(nil, binary.LittleEndian, other.dirent)
			if _, err := image.WriteAt(joined, other.at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d directories) decode(at int64, into any) error {
	return binary.Read(io.NewSectionReader(d.image, at, blockSize), binary.LittleEndian, into)
}

func (d directories) find(name string) (placedDirent, error) {
	if name == "/" {
		return placedDirent{dirent: dirent{Inode: uint64(d.super.RootInode)}}, nil
	}
	dir := path.Dir(name)
	if d.known[dir] == nil {
		parent, err := d.find(dir)
		if err == nil {
			d.known[dir], err = d.read(parent.Inode)
		}
		if err != nil {
			return placedDirent{}, err
		}
	}
	entry, ok := d.known[dir][path.Base(name)]
	if !ok {
		return placedDirent{}, fmt.Errorf("the image lacks %s", name)
	}
	return entry, nil
}

func (d directories) read(number uint64) (map[string]placedDirent, error) {
	var dir inode
	inodeAt := int64(d.super.MetaBlock)*blockSize + int64(number)*inodeSlot
	if err := d.decode(inodeAt, &dir); err != nil {
		return nil, err
	}
	entries := map[string]placedDirent{}
	for offset := int64(0); offset < int64(dir.Size); offset += blockSize {
		at, block := int64(dir.DataBlock)*blockSize+offset, make([]byte, min(blockSize, int64(dir.Size)-offset))
		if len(block) < blockSize && dir.Format>>1&7 == layoutInline {
			at = inodeAt + dir.headerSize()
		}
		if _, err := d.image.ReadAt(block, at); err != nil {
			return nil, err
		}
		if err := parseDirents(block, at, entries); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// headerSize returns the size of the inode with its extended attributes.
func (i inode) headerSize() int64 {
	size := int64(inodeSlot) << (i.Format & 1)
	if i.XattrWords > 0 {
		size += 8 + 4*int64(i.XattrWords)
	}
	return size
}

// parseDirents parses a block that holds directory entries followed by their names.
func parseDirents(block []byte, at int64, into map[string]placedDirent) error {
	var first dirent
	size, err := binary.Decode(block, binary.LittleEndian, &first)
	if err != nil {
		return err
	}
	all := make([]dirent, int(first.NameAt)/size)
	if _, err := binary.Decode(block, binary.LittleEndian, all); err != nil {
		return err
	}
	end := len(bytes.TrimRight(block, "\x00"))
	for i, entry := range slices.Backward(all) {
		into[string(block[entry.NameAt:end])] = placedDirent{entry, at + int64(i*size)}
		end = int(entry.NameAt)
	}
	return nil
}
