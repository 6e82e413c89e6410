package folderfs

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/folder"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// kernel makes requests of a filesystem that a real host serves, and notes what is revoked.
type kernel struct {
	fs.ServerCallbacks
	t    *testing.T
	dir  string
	fs   *filesystem
	root *node
	raw  fuse.RawFileSystem

	mu      sync.Mutex
	revoked []string
}

func withKernel(t *testing.T, files expect.Files, test func(*testing.T, *kernel)) {
	dir := files.Write(t, expect.Must(filepath.EvalSymlinks(t.TempDir())))
	synctest.Test(t, func(t *testing.T) {
		k := &kernel{t: t, dir: dir, fs: newFilesystem(fuse.Owner{})}
		defer k.fs.host.close()
		k.root = k.fs.root
		k.raw = cachedMisses{staged{fs.NewNodeFS(k.root, &fs.Options{ServerCallbacks: k}), &k.fs.stage}}
		ours, theirs := net.Pipe()
		defer ours.Close()
		services := wire.Mux{}
		wire.ShareFolder.Handle(services, func(s *wire.Stream, _ wire.Folder) (wire.None, error) {
			<-k.fs.host.attach(s, func(*session) {}).lost
			return wire.None{}, nil
		})
		go services.Answer(theirs)
		go func() {
			open := func(context.Context) (net.Conn, error) { return ours, nil }
			_ = folder.Share(t.Context(), open, spec.Mount{Host: dir, Access: spec.ReadWrite}, log.New(io.Discard, "", 0), func() {})
		}()
		synctest.Wait()
		test(t, k)
	})
}

func (k *kernel) note(what string) fuse.Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.revoked = append(k.revoked, what)
	return fuse.OK
}

func (k *kernel) EntryNotify(_ uint64, name string) fuse.Status { return k.note(name) }

func (k *kernel) InodeNotify(node uint64, offset, _ int64) fuse.Status {
	if offset == 0 {
		return k.note(fmt.Sprint("listing ", node))
	}
	return k.note(attrOf(node))
}

func attrOf(node uint64) string { return fmt.Sprint("attr ", node) }

// expectRevoked lets time pass, and compares all that was revoked since the last call.
func (k *kernel) expectRevoked(want ...string) {
	k.t.Helper()
	time.Sleep(3 * checkInterval)
	k.mu.Lock()
	defer k.mu.Unlock()
	slices.Sort(want)
	slices.Sort(k.revoked)
	expect.Equal(k.t, slices.Compact(k.revoked), want)
	k.revoked = nil
}

var inRoot = fuse.InHeader{NodeId: fuse.FUSE_ROOT_ID}

func (k *kernel) lookUp(name string) (out fuse.EntryOut) {
	expect.Equal(k.t, k.raw.Lookup(nil, &inRoot, name, &out), fuse.OK)
	return out
}

// list reads the root from a position on.
func (k *kernel) list(from uint64) (entries []fuse.DirEntry) {
	handle, _, _ := k.root.OpendirHandle(k.t.Context(), 0)
	l := handle.(*listing)
	expect.Equal(k.t, l.Seekdir(k.t.Context(), from), 0)
	for e, _ := l.Readdirent(k.t.Context()); e != nil; e, _ = l.Readdirent(k.t.Context()) {
		entries = append(entries, *e)
	}
	return entries
}

func TestOnlyWhatTheHostChangesIsRevoked(t *testing.T) {
	withKernel(t, expect.Files{"edited": "", "same": ""}, func(t *testing.T, k *kernel) {
		edited, missing := k.lookUp("edited"), k.lookUp("missing")
		expect.Equal(t, edited.AttrTimeout(), longLease)
		expect.Equal(t, missing.EntryTimeout(), longLease)
		k.lookUp("same")
		k.list(0)
		k.expectRevoked("listing 1") // by the first opendir
		k.list(0)
		k.expectRevoked()
		expect.Files{"edited": "new"}.Write(t, k.dir)
		k.expectRevoked("edited", attrOf(edited.NodeId))
		expect.Files{"missing": ""}.Write(t, k.dir)
		k.expectRevoked("missing", "listing 1")
	})
}

func TestAnswersThatDifferAreBothRevoked(t *testing.T) {
	withKernel(t, expect.Files{"f": ""}, func(t *testing.T, k *kernel) {
		f := k.lookUp("f")
		expect.Files{"f": "new"}.Write(t, k.dir)
		expect.Equal(t, k.lookUp("f").Size, 3)
		k.expectRevoked("f", attrOf(f.NodeId))
	})
}

func TestALeaseFollowsAFileToItsOtherNames(t *testing.T) {
	withKernel(t, expect.Files{"a": ""}, func(t *testing.T, k *kernel) {
		file := attrOf(k.lookUp("a").NodeId)
		expect.OK(t, os.Rename(k.dir+"/a", k.dir+"/b"))
		k.expectRevoked("a", file)
		k.lookUp("b")
		expect.Equal(t, k.raw.Rename(nil, &fuse.RenameIn{InHeader: inRoot, Newdir: fuse.FUSE_ROOT_ID}, "b", "c"), fuse.OK)
		k.expectRevoked("b", "c", file)
	})
}

func TestLeasesAreBoundedAndEnd(t *testing.T) {
	withKernel(t, expect.Files{}, func(t *testing.T, k *kernel) {
		for i := range maxLeases {
			k.fs.cache.grant(k.root, subject{name: fmt.Sprint(i)}, wire.Attr{}.Stamp())
		}
		last := k.lookUp("last")
		expect.Equal(t, last.EntryTimeout(), shortLease)
		expect.Files{"7": "", "last": ""}.Write(t, k.dir)
		k.expectRevoked("7", "last")
	})
	withKernel(t, expect.Files{}, func(t *testing.T, k *kernel) {
		k.lookUp("f")
		time.Sleep(longLease + transit + 2*checkInterval)
		k.fs.cache.mu.Lock()
		defer k.fs.cache.mu.Unlock()
		expect.Equal(t, k.fs.cache.timer == nil && len(k.fs.cache.leases) == 0, true)
	})
}

func TestUnmountingRevokesEverything(t *testing.T) {
	withKernel(t, expect.Files{}, func(_ *testing.T, k *kernel) {
		k.lookUp("f")
		k.fs.host.close()
		k.expectRevoked("f")
	})
}

func TestAListingResumesAtItsPlaceAfterRemovals(t *testing.T) {
	withKernel(t, expect.Files{"a": "", "b": "", "c": "", "d": ""}, func(t *testing.T, k *kernel) {
		all := k.list(0)
		for _, e := range all[2:4] {
			expect.OK(t, os.Remove(k.dir+"/"+e.Name))
		}
		expect.Equal(t, k.list(all[3].Off), all[4:])
	})
}

func TestLookaheadEndsAtAChange(t *testing.T) {
	withKernel(t, expect.Files{"a": "", "b": "", "c": "", "d": "", "e": ""}, func(t *testing.T, k *kernel) {
		for _, name := range []string{"a", "b", "c"} {
			k.lookUp(name)
		}
		expect.Files{"d": "new", "e": "new"}.Write(t, k.dir)
		expect.Equal(t, k.lookUp("d").Size, 0)
		expect.Equal(t, k.raw.Unlink(nil, &inRoot, "a"), fuse.OK)
		expect.Equal(t, k.lookUp("e").Size, 3)
	})
}
