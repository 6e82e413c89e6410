package folderfs

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/inotify"
	"github.com/sandbox/sandbox/internal/wire"
)

func (k *kernel) node(name string) *node {
	k.lookUp(name)
	return k.root.GetChild(name).Operations().(*node)
}

func TestTheReplayingThreadChangesNothingOnTheHost(t *testing.T) {
	files := expect.Files{"f": "data", "dir/f": ""}
	withKernel(t, files, func(t *testing.T, k *kernel) {
		const thread = 7
		f, before := k.lookUp("f"), expect.Must(os.Stat(k.dir+"/f"))
		k.fs.stage.thread.Store(thread)
		in := func(id uint64) fuse.InHeader { return fuse.InHeader{NodeId: id, Caller: fuse.Caller{Pid: thread}} }
		root, entry := in(fuse.FUSE_ROOT_ID), new(fuse.EntryOut)
		touch := &fuse.SetAttrIn{SetAttrInCommon: fuse.SetAttrInCommon{InHeader: in(f.NodeId), Valid: fuse.FATTR_MTIME}}
		for _, status := range []fuse.Status{
			k.raw.Mknod(nil, &fuse.MknodIn{InHeader: root, Mode: syscall.S_IFREG}, "new", entry),
			k.raw.Mkdir(nil, &fuse.MkdirIn{InHeader: root}, "newdir", entry),
			k.raw.SetAttr(nil, touch, new(fuse.AttrOut)),
			k.raw.Open(nil, &fuse.OpenIn{InHeader: in(f.NodeId), Flags: syscall.O_WRONLY}, new(fuse.OpenOut)),
			k.raw.Rename(nil, &fuse.RenameIn{InHeader: root, Newdir: fuse.FUSE_ROOT_ID}, "dir", "moved"),
			k.raw.Unlink(nil, &root, "f"),
		} {
			expect.Equal(t, status, fuse.OK)
		}
		k.raw.Release(nil, &fuse.ReleaseIn{InHeader: fuse.InHeader{NodeId: f.NodeId}})
		k.raw.Forget(entry.NodeId, 1)
		expect.Equal(t, expect.Tree(t, k.dir), files)
		expect.Equal(t, expect.Must(os.Stat(k.dir+"/f")).ModTime(), before.ModTime())

		// Only that thread sees a ghost, and the kernel may not keep it.
		_ = k.fs.stage.perform(func() error {
			expect.Equal(t, k.raw.Unlink(nil, &root, "gone"), fuse.Status(syscall.ESTALE))
			expect.Equal(t, k.raw.Lookup(nil, &root, "gone", entry), fuse.OK)
			expect.Equal(t, isGhost(entry.NodeId) && entry.EntryTimeout()+entry.AttrTimeout() == 0, true)
			expect.Equal(t, k.raw.Unlink(nil, &root, "gone"), fuse.OK)
			expect.Equal(t, k.lookUp("gone").NodeId, 0)
			return nil
		}, k.fs.stage.cast(place{k.root, "gone"}, false, nil))
	})
}

func TestMissedChangesAreFoundByComparing(t *testing.T) {
	withKernel(t, expect.Files{"edited": "", "same": "", "deleted": "", "replaced": "", "unknown": ""}, func(t *testing.T, k *kernel) {
		for _, name := range []string{"edited", "same", "deleted", "replaced"} {
			k.lookUp(name)
		}
		// Change a file until the host's coarse clock has passed the times of the others.
		ctime := func(name string) int64 {
			return expect.Must(os.Stat(k.dir + "/" + name)).Sys().(*syscall.Stat_t).Ctim.Nano()
		}
		expect.OK(t, os.Chmod(k.dir, 0o700))
		since := ctime(".") + 1
		for ctime(".") < since {
			expect.OK(t, os.Chmod(k.dir, 0o700))
		}
		expect.Files{"edited": "new", "tmp": "", "dir/f": ""}.Write(t, k.dir)
		expect.OK(t, os.Rename(k.dir+"/tmp", k.dir+"/replaced"))
		expect.OK(t, os.Remove(k.dir+"/deleted"))
		got := map[string]uint32{}
		for _, e := range k.root.missedSince(since) {
			got[e.name] |= e.mask
		}
		expect.Equal(t, got, map[string]uint32{
			"edited": unix.IN_MODIFY | unix.IN_CLOSE_WRITE, "replaced": unix.IN_MOVED_TO, "deleted": unix.IN_DELETE, "dir": unix.IN_CREATE | unix.IN_ISDIR,
		})
	})
}

func TestAtTheHostsLimitWatchesGoToWhatIsListenedTo(t *testing.T) {
	withKernel(t, expect.Files{"idle/f": "", "heard/f": "", "late/f": ""}, func(t *testing.T, k *kernel) {
		w := k.fs.watches
		w.session = k.fs.host.current
		idle, heard, late := k.node("idle"), k.node("heard"), k.node("late")
		var ids []byte
		for _, id := range []wire.WatchID{1, 2, 0} {
			ids = wire.AppendWatchID(ids, id)
		}
		w.record(w.wanted, wire.FileReply{FileResult: wire.FileResult{Value: wire.WatchesFull}, Data: ids})
		w.wanted = nil
		expect.Equal(t, w.needsRoom() && w.dir(1) == idle, true)

		w.makeRoom(listeners{heard.StableAttr().Ino: true, late.StableAttr().Ino: true})
		expect.Equal(t, w.unwanted, []wire.WatchID{1})
		expect.Equal(t, len(w.wanted) == 1 && w.wanted[0].claim.Name == "late", true)
		heard.OnForget()
		expect.Equal(t, w.unwanted, []wire.WatchID{1, 2})
	})
}

func TestListenersAreFoundInProc(t *testing.T) {
	dir := expect.Files{"watched/f": ""}.Write(t, t.TempDir())
	q := expect.Must(inotify.Open())
	defer q.Close()
	expect.Must(q.Add(dir + "/watched"))
	var watched, other unix.Stat_t
	expect.OK(t, unix.Stat(dir+"/watched", &watched))
	expect.OK(t, unix.Stat(dir, &other))
	found := findListeners(watched.Dev)
	expect.Equal(t, fmt.Sprint(found[watched.Ino], found[other.Ino]), "true false")
}

func TestOnlyWhatAListenerCanTellApartIsReplayed(t *testing.T) {
	withKernel(t, expect.Files{"heard/f": "", "unheard/f": ""}, func(t *testing.T, k *kernel) {
		heard, unheard := k.node("heard"), k.node("unheard")
		var events []event
		add := func(dir *node, name string, masks ...uint32) {
			for _, mask := range masks {
				events = append(events, event{place: place{dir, name}, mask: mask})
			}
		}
		add(heard, "a", unix.IN_MODIFY, unix.IN_CLOSE_WRITE, unix.IN_MODIFY, unix.IN_DELETE, unix.IN_CREATE, unix.IN_MODIFY)
		add(heard, "b", unix.IN_MODIFY)
		add(unheard, "file", unix.IN_DELETE)
		add(unheard, "dir", unix.IN_DELETE|unix.IN_ISDIR)
		var got []string
		for _, e := range (listeners{heard.StableAttr().Ino: true}).filter(withoutRepeats(events)) {
			got = append(got, fmt.Sprintf("%s %#x", e.name, e.mask&^unix.IN_ISDIR))
		}
		expect.Equal(t, got, []string{"a 0x2", "a 0x8", "a 0x200", "a 0x100", "a 0x2", "b 0x2", "dir 0x200"})
	})
}
