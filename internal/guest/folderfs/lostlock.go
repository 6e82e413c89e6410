package folderfs

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// A process that has lost a write lock while the guest was saved would go on as if it had it: SQLite
// would delete the next writer's journal, and a script under flock would write over that writer's files.
// No error can tell it so. It is killed instead, which is a failure that users of locks expect.

// killedThreadLife is how long a killed thread's last request may take to arrive.
const killedThreadLife = 10 * time.Second

// fence keeps the requests of such a process from the host.
type fence struct {
	// isInDoubt is set from a save of a guest that has locks until the host has confirmed them.
	isInDoubt atomic.Bool
	// killed has the IDs of threads as its keys.
	killed sync.Map
}

// DoubtLocks is called while the guest's processes are frozen, since they may wake in a restored copy.
func (t *Table) DoubtLocks() {
	for _, f := range t.all() {
		f.locks.mu.Lock()
		f.fence.isInDoubt.Store(len(f.locks.files) > 0)
		f.locks.mu.Unlock()
	}
}

// admits reports whether a thread's request may be carried out.
func (f *filesystem) admits(thread uint32) bool {
	if f.fence.isInDoubt.Load() {
		// Any answer comes from the session that has the locks, or from one that has tried to reclaim them.
		if _, errno := f.host.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpStatFS}, Path: "."}); errno != syscall.EIO {
			f.fence.isInDoubt.Store(false)
		}
	}
	_, isKilled := f.fence.killed.Load(thread)
	return !isKilled
}

// hasWriter reports whether a process has a write lock.
func hasWriter(holders map[owner]*holder) bool {
	readAll := wire.Lock{Last: wire.EndOfFile, Type: syscall.F_RDLCK}
	for who, h := range holders {
		if _, excludes := h.locks.Excluding(readAll); excludes && who != guard {
			return true
		}
	}
	return false
}

// killUsers kills each process that has n open, since children share their parent's flock.
func (n *node) killUsers() {
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		process := filepath.Dir(filepath.Dir(descriptor))
		pid, _ := strconv.Atoi(filepath.Base(process))
		name, ok := n.isOpenAs(descriptor)
		if !ok || pid == os.Getpid() {
			continue
		}
		threads, _ := os.ReadDir(process + "/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			n.fs.fence.killed.Store(uint32(id), nil)
			time.AfterFunc(killedThreadLife, func() { n.fs.fence.killed.Delete(uint32(id)) })
		}
		if syscall.Kill(pid, syscall.SIGKILL) == nil {
			log.Printf("killed process %d, which lost its lock on %q while the sandbox was saved", pid, name)
		}
	}
}

// isOpenAs uses no stat, which would wait for this very server.
func (n *node) isOpenAs(descriptor string) (name string, ok bool) {
	name, _ = os.Readlink(descriptor)
	if !strings.HasPrefix(name, n.fs.dir+"/") {
		return "", false
	}
	info, _ := os.ReadFile(strings.Replace(descriptor, "/fd/", "/fdinfo/", 1))
	return name, strings.Contains(string(info), fmt.Sprintf("\nino:\t%d\n", n.StableAttr().Ino))
}
