// Package ext4 reads the little that the host needs to know of a guest's disk.
// The guest has written it, so nothing here is more than a hint.
package ext4

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// The superblock's place, and the offsets of its fields.
const (
	superblockAt, superblockSize = 1024, 1024

	blocksLow, blocksHigh = 0x04, 0x150
	logBlockSize          = 0x18
	magic                 = 0x38
	incompatible          = 0x60
	readOnlyCompatible    = 0x64
	checksum              = 0x3fc
)

const (
	ext4Magic = 0xef53

	needsRecovery = 0x4   // in incompatible
	is64Bit       = 0x80  // in incompatible
	hasChecksums  = 0x400 // in readOnlyCompatible
)

// Disk describes a filesystem that is not mounted.
type Disk struct {
	// Crashed is set if the filesystem was last left without being unmounted or frozen.
	Crashed bool
	// Size is the length of its file.
	Size int64
}

// Inspect fails unless the file at path has a valid superblock, and is as long as the superblock says.
func Inspect(path string) (Disk, error) {
	f, err := os.Open(path)
	if err != nil {
		return Disk{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Disk{}, err
	}
	return inspect(f, info.Size())
}

func inspect(disk io.ReaderAt, size int64) (Disk, error) {
	var block [superblockSize]byte
	if _, err := disk.ReadAt(block[:], superblockAt); err != nil && !errors.Is(err, io.EOF) {
		return Disk{}, err
	}
	field := func(offset int) uint32 { return binary.LittleEndian.Uint32(block[offset:]) }
	if uint16(field(magic)) != ext4Magic || field(logBlockSize) > 6 {
		return Disk{}, errors.New("the disk holds no filesystem")
	}
	if field(readOnlyCompatible)&hasChecksums != 0 && ^crc32.Checksum(block[:checksum], crc32.MakeTable(crc32.Castagnoli)) != field(checksum) {
		return Disk{}, errors.New("the disk's superblock is damaged")
	}
	blocks := uint64(field(blocksLow))
	if field(incompatible)&is64Bit != 0 {
		blocks |= uint64(field(blocksHigh)) << 32
	}
	if have := uint64(size) >> (10 + field(logBlockSize)); have < blocks {
		return Disk{}, fmt.Errorf("the disk is cut short: it has %d of its %d blocks", have, blocks)
	}
	return Disk{Crashed: field(incompatible)&needsRecovery != 0, Size: size}, nil
}
