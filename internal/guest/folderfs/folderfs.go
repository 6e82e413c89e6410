// Package folderfs is the guest's side of live folders: FUSE filesystems whose every operation
// is a request to the host.
//
// It runs in its own process, beside init. That process is in no command's cgroup, so it keeps
// running while commands are frozen. If it dies, the kernel fails its callers instead of
// blocking them.
package folderfs

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/owned"
	"github.com/sandbox/sandbox/internal/wire"
)

// Serve answers init's calls until the listener fails. Every file will seem to
// belong to uid and gid.
func Serve(listener net.Listener, uid, gid uint32) error {
	t := &table{owner: fuse.Owner{Uid: uid, Gid: gid}, mounts: map[wire.Folder]*filesystem{}}
	services := wire.Mux{}
	wire.ShareFolder.Handle(services, t.share)
	wire.KeepFolders.Handle(services, t.keep)
	wire.RefreshFolders.Handle(services, t.refresh)
	return services.Serve(listener)
}

// table holds the mounts, which outlive any one session with the host.
type table struct {
	owner  fuse.Owner
	mu     sync.Mutex
	mounts map[wire.Folder]*filesystem
}

// filesystem is one mount.
type filesystem struct {
	owner fuse.Owner
	host  *host
	cache cache
	// mount mounts on its first call, and returns the same result afterwards.
	mount func() error
}

func (t *table) share(s *wire.Stream, folder wire.Folder) (wire.None, error) {
	t.mu.Lock()
	f := t.mounts[folder]
	if f == nil || f.host.isClosed() {
		f = &filesystem{owner: t.owner, host: newHost()}
		f.mount = sync.OnceValue(func() error { return f.mountOn(folder) })
		t.mounts[folder] = f
	}
	t.mu.Unlock()
	// Attach first, because mounting sends requests to the host.
	session := f.host.attach(s)
	if err := f.mount(); err != nil {
		f.host.close()
		detachDead(folder.Path)
		return wire.None{}, fmt.Errorf("in the sandbox: %w", err)
	}
	_, _ = session.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpMounted}}, nil) // the select below notices a lost session
	select {
	case <-session.lost:
		return wire.None{}, wire.ErrLost
	case <-f.host.closed:
		return wire.None{}, errors.New("the sandbox has unmounted it")
	}
}

func (t *table) keep(_ *wire.Stream, folders []wire.Folder) (wire.None, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for folder, f := range t.mounts {
		if slices.Contains(folders, folder) {
			continue
		}
		delete(t.mounts, folder)
		f.host.close()
		_ = f.mount() // wait for a mount that is under way
		detachDead(folder.Path)
	}
	return wire.None{}, nil
}

// detachDead unmounts dir if its filesystem has lost its host or its server, and otherwise
// does nothing. A process that is still inside gets errors, and does not block the unmount.
func detachDead(dir string) {
	// Unlike stat, statfs is never cached.
	if errors.Is(unix.Statfs(dir, new(unix.Statfs_t)), unix.ENOTCONN) {
		_ = unix.Unmount(dir, unix.MNT_DETACH)
	}
}

func (t *table) refresh(*wire.Stream, wire.None) (wire.None, error) {
	t.mu.Lock()
	var stale []cachedAnswer
	for _, f := range t.mounts {
		stale = append(stale, f.cache.takeAll()...)
	}
	t.mu.Unlock()
	for _, p := range stale {
		p.invalidate()
	}
	return wire.None{}, nil
}

func (f *filesystem) mountOn(folder wire.Folder) error {
	detachDead(folder.Path) // an earlier server may have been killed
	if err := owned.MkdirAll(folder.Path); err != nil {
		return err
	}
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOATIME)
	if folder.ReadOnly {
		flags |= unix.MS_RDONLY
	}
	server, err := fs.Mount(folder.Path, &node{fs: f}, &fs.Options{
		MountOptions: fuse.MountOptions{
			Name: "sandbox", FsName: "host", DirectMountStrict: true, DirectMountFlags: flags,
			AllowOther: true, Options: []string{"default_permissions"},
			MaxWrite: wire.MaxFileData, MaxBackground: maxInFlight / 2, DisableXAttrs: true, DisableSplice: true,
		},
		EntryTimeout: new(cacheTime), AttrTimeout: new(cacheTime), NegativeTimeout: new(cacheTime),
		NullPermissions: true, RootStableAttr: &fs.StableAttr{Ino: 1},
	})
	if err != nil {
		return fmt.Errorf("mount %s: %w", folder.Path, err)
	}
	go func() {
		server.Wait()
		f.host.close()
	}()
	return nil
}
