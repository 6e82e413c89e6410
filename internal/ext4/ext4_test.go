package ext4

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

// start returns the first bytes of a filesystem of four blocks of 4 KiB.
func start(features, readOnlyFeatures uint32) []byte {
	disk := make([]byte, superblockAt+superblockSize)
	for offset, value := range map[int]uint32{
		magic: ext4Magic, logBlockSize: 2, blocksLow: 4, incompatible: features, readOnlyCompatible: readOnlyFeatures,
	} {
		binary.LittleEndian.PutUint32(disk[superblockAt+offset:], value)
	}
	return disk
}

// The scenarios do the same with the disks of real guests.
func TestInspect(t *testing.T) {
	const size = 4 * 4096
	expect.Equal(t, expect.Must(inspect(bytes.NewReader(start(0, 0)), size)).Crashed, false)
	expect.Equal(t, expect.Must(inspect(bytes.NewReader(start(needsRecovery, 0)), size)).Crashed, true)
	_, err := inspect(bytes.NewReader(start(0, 0)), size-1)
	expect.Error(t, err, "3 of its 4 blocks")
	_, err = inspect(bytes.NewReader(start(0, hasChecksums)), size)
	expect.Error(t, err, "superblock is damaged")
	_, err = inspect(bytes.NewReader(nil), 0)
	expect.Error(t, err, "no filesystem")
}

func FuzzInspect(f *testing.F) {
	f.Add(start(is64Bit, 0), int64(1<<20))
	f.Fuzz(func(t *testing.T, disk []byte, size int64) {
		if _, err := inspect(bytes.NewReader(disk), size); err == nil && !bytes.Contains(disk, []byte{0x53, 0xef}) {
			t.Error("accepted a disk without the magic number")
		}
	})
}
