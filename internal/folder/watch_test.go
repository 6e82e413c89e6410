package folder

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// watcher is a guest that has asked for changes.
type watcher struct {
	*guest
	dir       string
	paths     map[wire.WatchID]string
	announced int
}

func newWatcher(g *guest, dir string) *watcher {
	w := &watcher{guest: g, dir: dir, paths: map[wire.WatchID]string{}}
	g.stream.Changed = func() { w.announced++ }
	return w
}

// watch returns the paths that the host has agreed to, and its reply.
func (w *watcher) watch(paths ...string) (granted []string, _ wire.FileReply) {
	var claims []byte
	for _, path := range paths {
		claims = wire.AppendClaim(claims, wire.Claim{Kind: wire.ClaimDirectory, Name: path})
	}
	reply := w.want(0, on("", args{Op: wire.OpWatch}, string(claims)))
	for i, id := range wire.ParseWatchIDs(reply.Data) {
		if id != 0 {
			w.paths[id], granted = paths[i], append(granted, paths[i])
		}
	}
	return granted, reply
}

func (w *watcher) sh(script string) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.dir
	expect.OK(w.t, cmd.Run())
}

func (w *watcher) fetch() []wire.Change {
	return expect.Must(wire.ParseChanges(w.want(0, on("", args{Op: wire.OpChanges})).Data))
}

// hears runs a script on the host, and compares the changes, with "|" between them.
func (w *watcher) hears(script, want string) {
	w.t.Helper()
	w.sh(script)
	kinds := map[uint32]string{
		unix.IN_CREATE: "create", unix.IN_MODIFY: "modify", unix.IN_ATTRIB: "attrib", unix.IN_CLOSE_WRITE: "close",
		unix.IN_MOVED_FROM: "from", unix.IN_MOVED_TO: "to", unix.IN_DELETE: "delete", unix.IN_IGNORED: "lost",
	}
	var got []string
	for _, c := range w.fetch() {
		got = append(got, fmt.Sprint(kinds[c.Mask&^unix.IN_ISDIR], " ", w.paths[c.Dir], "/", c.Name))
	}
	expect.Equal(w.t, strings.Join(got, "|"), want)
}

func watchTree(t *testing.T, files expect.Files, access spec.Access) *watcher {
	dir := tree(t, files) + "/shared"
	return newWatcher(share(t, dir, access), dir)
}

func TestTheHostsChangesAreReported(t *testing.T) {
	w := watchTree(t, expect.Files{"shared/sub/f": "", "shared/other/f": ""}, spec.ReadOnly)
	w.watch(".", "sub")
	w.hears("echo 1 >a; chmod 600 a; mv a sub/b; rm sub/f; echo 1 >other/f; cat sub/b", "create ./a|modify ./a|close ./a|attrib ./a|from ./a|to sub/b|delete sub/f")
	w.hears("mv sub moved; rm moved/b", "from ./sub|to ./moved|delete sub/b")
	w.hears("rmdir moved", "lost sub/|delete ./moved")
	for w.announced == 0 {
		w.fetch()
	}
}

func TestTheGuestsOwnChangesAreNotReported(t *testing.T) {
	w := watchTree(t, expect.Files{"shared/f": ""}, spec.ReadWrite)
	w.watch(".")
	handle := w.want(0, on("new", args{Op: wire.OpCreate, Flags: unix.O_WRONLY, Mode: 0o644})).Value
	w.want(0, on("new", args{Op: wire.OpRename}, "renamed"))
	w.sh("chmod 600 renamed")
	for _, r := range []wire.FileRequest{
		on("", args{Op: wire.OpWrite, Handle: handle}, "data"),
		on("", args{Op: wire.OpSetAttr, Handle: handle, Flags: wire.SetSize}),
		on("", args{Op: wire.OpClose, Handle: handle}),
		on("f", args{Op: wire.OpSetAttr, Flags: wire.SetTimes}),
		on("f", args{Op: wire.OpLink}, "link"),
		on("dir", args{Op: wire.OpMake, Mode: unix.S_IFDIR | 0o777}),
		on("f", args{Op: wire.OpRemove}),
	} {
		w.want(0, r)
	}
	w.hears("rm link", "attrib ./renamed|delete ./link")
}

func TestNothingOutsideTheFolderIsWatched(t *testing.T) {
	w := watchTree(t, expect.Files{"shared/sub/deep/f": "", "outside/f": ""}, spec.ReadWrite)
	w.sh("ln -s ../outside link")
	granted, _ := w.watch("..", "../outside", "link", "link/.", "/", "sub/deep/f", "missing", "sub/deep")
	expect.Equal(t, granted, []string{"sub/deep"})
	w.hears("mv sub ../outside; touch ../outside/sub/deep/secret", "lost sub/deep/")
}

func TestOnlyASingleFilesOwnChangesAreReported(t *testing.T) {
	dir := tree(t, expect.Files{"shared": "", "sub/f": ""})
	w := newWatcher(shareMount(t, spec.Mount{Host: dir + "/shared", IsFile: true, Access: spec.ReadOnly}), dir)
	granted, _ := w.watch(".", "sub")
	expect.Equal(t, granted, []string{"."})
	w.hears("echo 1 >secret; mv secret shared", "to ./shared")
}

func TestWatchesAndTheirChangesAreBounded(t *testing.T) {
	w := watchTree(t, expect.Files{"shared/a/f": "", "shared/b/f": ""}, spec.ReadOnly)
	taken := maxWatches() - openWatches.Load() - 1
	openWatches.Add(taken)
	defer openWatches.Add(-taken)
	granted, reply := w.watch("a", "b", "a")
	expect.Equal(t, granted, []string{"a", "a"})
	expect.Equal(t, reply.Value, wire.WatchesFull)
	w.want(0, on("", args{Op: wire.OpUnwatch}, string(reply.Data)))
	granted, _ = w.watch("b")
	expect.Equal(t, granted, []string{"b"})

	for i := range maxQueued / 200 {
		expect.OK(t, os.Mkdir(fmt.Sprintf("%s/b/%0200d", w.dir, i), 0o777))
	}
	changes := w.fetch()
	expect.Equal(t, changes[len(changes)-1].Mask, unix.IN_Q_OVERFLOW)
	expect.Equal(t, len(changes) < maxQueued/200, true)
	w.hears("rm a/f b/f", "delete b/f")
}
