// Package folderfs is the guest's side of live folders: FUSE filesystems whose every operation
// is a request to the host.
//
// It runs in init, which holds the stream. A process of its own would add two copies of every
// byte and two process switches to every request.
package folderfs

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/owned"
	"github.com/sandbox/sandbox/internal/wire"
)

// Table holds the mounts, which outlive any one session with the host. The zero value is ready.
type Table struct {
	mu     sync.Mutex
	mounts map[wire.Folder]*filesystem
}

// filesystem is one mount.
type filesystem struct {
	owner fuse.Owner
	host  *host
	cache *cache
	// changes counts the events after which an answer that was kept for later may be wrong.
	changes atomic.Uint64
	// nodes has the *node of each fs.StableAttr that the kernel knows.
	nodes sync.Map
	locks lockTable
	fence fence
	// dir is where it is mounted, without symbolic links.
	dir string
	// closers has the owner of each FLUSH request that is being answered, by the request's channel.
	closers sync.Map
	pins    pins
	// file is the only name in a folder that holds a single file. madePlace says that an empty one was made to mount it on.
	file                  string
	madePlace, isReadOnly bool
	root                  *node
	// device is set once it is mounted.
	device   uint64
	watches  *watches
	notifier notifier
	stage    stage
	// mount mounts on its first call, and returns the same result afterwards.
	mount func() error
}

func newFilesystem(user fuse.Owner) *filesystem {
	h, w := newHost(), newWatches()
	f := &filesystem{
		owner: user, host: h, cache: newCache(h, w.noteUse), watches: w,
		locks: lockTable{files: map[*node]map[owner]*holder{}}, pins: pins{retrying: map[uint32]*retry{}},
	}
	f.root, f.notifier.fs = &node{fs: f}, f
	return f
}

// Share answers a call of wire.ShareFolder. Every file will seem to belong to uid and gid.
func (t *Table) Share(s *wire.Stream, folder wire.Folder, uid, gid uint32) error {
	t.mu.Lock()
	if t.mounts == nil {
		t.mounts = map[wire.Folder]*filesystem{}
	}
	f := t.mounts[folder]
	if f == nil || f.host.isClosed() {
		f = newFilesystem(fuse.Owner{Uid: uid, Gid: gid})
		f.file, f.isReadOnly = folder.File, folder.ReadOnly
		f.mount = sync.OnceValue(func() error { return f.mountOn(folder) })
		t.mounts[folder] = f
	}
	t.mu.Unlock()
	// Attach first, because mounting sends requests to the host.
	session := f.host.attach(s, f.locks.reclaim)
	if err := f.mount(); err != nil {
		f.host.close()
		f.detach(folder)
		return fmt.Errorf("in the sandbox: %w", err)
	}
	go f.notifier.run(session)
	_, _ = session.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpMounted}}, nil) // the select below notices a lost session
	select {
	case <-session.lost:
		return wire.ErrLost
	case <-f.host.closed:
		return errors.New("the sandbox has unmounted it")
	}
}

// Keep unmounts all but folders.
func (t *Table) Keep(folders []wire.Folder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for folder, f := range t.mounts {
		if slices.Contains(folders, folder) {
			continue
		}
		delete(t.mounts, folder)
		f.host.close()
		_ = f.mount() // wait for a mount that is under way
		f.detach(folder)
	}
}

// detachDead unmounts dir if its filesystem has lost its host, and otherwise
// does nothing. A process that is still inside gets errors, and does not block the unmount.
func detachDead(dir string) {
	// Unlike stat, statfs is never cached.
	if errors.Is(unix.Statfs(dir, new(unix.Statfs_t)), unix.ENOTCONN) {
		_ = unix.Unmount(dir, unix.MNT_DETACH)
	}
}

func (t *Table) all() []*filesystem {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.mounts))
}

// Refresh returns once the kernel has dropped all that the host has changed.
func (t *Table) Refresh() {
	var checks sync.WaitGroup
	for _, f := range t.all() {
		f.changes.Add(1)
		checks.Go(f.cache.check)
	}
	checks.Wait()
}

func (f *filesystem) mountOn(folder wire.Folder) error {
	dir := mountPoint(folder)
	detachDead(dir) // an init that ran under systemd may have been killed
	err := owned.MkdirAll(dir)
	if err == nil {
		f.dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	d, err := mountDevice(dir, folder.ReadOnly)
	if err != nil {
		return fmt.Errorf("mount %s: %w", folder.Path, err)
	}
	tree := fs.NewNodeFS(f.root, &fs.Options{ServerCallbacks: d, NullPermissions: true, RootStableAttr: &fs.StableAttr{Ino: 1}})
	go func() {
		d.serve(closingUnlocks{cachedMisses{staged{tree, &f.stage}}, f}, f)
		f.host.close()
	}()
	if f.device, err = tune(dir); err != nil || f.file == "" {
		return err
	}
	return f.mountLink(folder)
}
