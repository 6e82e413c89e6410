package folderfs

import (
	"strings"
	"syscall"
)

// In WAL mode, SQLite's connections share an index through a mapping of the file DATABASE-shm. Two
// kernels cannot share a mapping, so locks alone would let each side corrupt the other's commits.
// Instead the guest holds one exclusive lock on the host, the guard, for as long as any of its
// processes has a lock on the index. SQLite on the other side then finds the database busy.
const walIndexSuffix = "-shm"

// guard is the owner of that lock. No owner of the kernel's has these flags, and the host takes
// them for an ordinary lock.
var guard = owner{flags: 1 << 31}

// needsGuard is false for a reader that cannot write the index, since its cache is made true at each lock.
func (f *file) needsGuard(holders map[owner]*holder) bool {
	name, _ := f.node.Parent()
	return holders[guard] != nil || strings.HasSuffix(name, walIndexSuffix) && f.flags&syscall.O_ACCMODE == syscall.O_RDWR
}

func isGuardInUse(holders map[owner]*holder) bool {
	for _, h := range holders {
		if h.onHost == nil {
			return true
		}
	}
	return false
}

// restOfDatabase returns the other files that the locks on n protect, if n is a WAL index.
func (n *node) restOfDatabase() (parts []*node) {
	name, dir := n.Parent()
	database, ok := strings.CutSuffix(name, walIndexSuffix)
	if !ok {
		return nil
	}
	for _, name := range []string{database, database + "-wal"} {
		if part := dir.GetChild(name); part != nil {
			parts = append(parts, part.Operations().(*node))
		}
	}
	return parts
}
