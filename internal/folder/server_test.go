package folder

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// guest sends whatever a test likes, as no kernel would.
type guest struct {
	t      *testing.T
	stream *wire.FileStream
	revoke func()
	ended  chan error
}

// halfClosing is like a multiplexed stream, which can be read after Close.
type halfClosing struct{ net.Conn }

func (halfClosing) Close() error { return nil }

func share(t *testing.T, dir string, access spec.Access) *guest {
	return shareMount(t, spec.Mount{Host: dir, Guest: "/live", Access: access})
}

func shareMount(t *testing.T, m spec.Mount) *guest {
	ctx, cancel := context.WithCancel(t.Context())
	g := &guest{t: t, revoke: cancel, ended: make(chan error, 1)}
	ours, theirs := net.Pipe()
	streams, done := make(chan *wire.Stream), make(chan struct{})
	services := wire.Mux{}
	wire.ShareFolder.Handle(services, func(s *wire.Stream, _ wire.Folder) (wire.None, error) {
		streams <- s
		<-t.Context().Done()
		return wire.None{}, theirs.Close()
	})
	go services.Answer(theirs)
	go func() {
		defer close(done)
		open := func(context.Context) (net.Conn, error) { return halfClosing{ours}, nil }
		g.ended <- Share(ctx, open, m, log.New(io.Discard, "", 0), func() {})
	}()
	t.Cleanup(func() { <-done })
	g.stream = &wire.FileStream{Stream: <-streams}
	return g
}

func noBuffer() []byte { return nil }

func (g *guest) try(r wire.FileRequest) (wire.FileReply, syscall.Errno) {
	g.t.Helper()
	expect.OK(g.t, g.stream.SendRequest(r))
	reply := expect.Must(g.stream.ReceiveReply(noBuffer))
	return reply, syscall.Errno(reply.Errno)
}

func (g *guest) want(want syscall.Errno, r wire.FileRequest) wire.FileReply {
	g.t.Helper()
	reply, errno := g.try(r)
	if errno != want {
		g.t.Fatalf("%+v: got %q, want %q", r, errno, want)
	}
	return reply
}

type args = wire.FileArgs

func on(path string, a args, data ...string) wire.FileRequest {
	return wire.FileRequest{FileArgs: a, Path: path, Data: []byte(strings.Join(data, ""))}
}

// changes returns every way to change file, or to make something at fresh.
func changes(file, fresh string) []wire.FileRequest {
	return []wire.FileRequest{
		on(file, args{Op: wire.OpOpen, Flags: unix.O_WRONLY}),
		on(file, args{Op: wire.OpOpen, Flags: unix.O_RDWR}),
		on(file, args{Op: wire.OpSetAttr, Flags: wire.SetSize}),
		on(file, args{Op: wire.OpSetAttr, Flags: wire.SetMode, Mode: 0o777}),
		on(file, args{Op: wire.OpSetAttr, Flags: wire.SetTimes}),
		on(file, args{Op: wire.OpLink}, "taken"),
		on(file, args{Op: wire.OpRename}, "taken"),
		on("own", args{Op: wire.OpRename, Flags: unix.RENAME_EXCHANGE}, file),
		on(file, args{Op: wire.OpRemove}),
		on(fresh, args{Op: wire.OpCreate, Flags: unix.O_WRONLY}),
		on(fresh, args{Op: wire.OpMake, Mode: unix.S_IFDIR | 0o755}),
		on(fresh, args{Op: wire.OpMake, Mode: unix.S_IFLNK}, "own"),
		on("own", args{Op: wire.OpLink}, fresh),
		on("own", args{Op: wire.OpRename}, fresh),
	}
}

func tree(t *testing.T, files expect.Files) string {
	return files.Write(t, expect.Must(filepath.EvalSymlinks(t.TempDir())))
}

func TestNothingLeavesTheFolder(t *testing.T) {
	dir := tree(t, expect.Files{"secret": "s", "in/own": "o", "in/up": "-> ..", "in/to-secret": "-> ../secret"})
	expect.OK(t, os.Symlink(dir, dir+"/in/absolute"))
	before, info := expect.Tree(t, dir), expect.Must(os.Stat(dir+"/secret"))
	g := share(t, dir+"/in", spec.WithGit)
	for _, outside := range []string{"..", dir, "up", "absolute", "own/../..", "./..", "up/in/.."} {
		attempts := append(changes(outside+"/secret", outside+"/new"),
			on(outside+"/secret", args{Op: wire.OpStat}), on(outside+"/secret", args{Op: wire.OpOpen}), on(outside, args{Op: wire.OpList}))
		for _, r := range attempts {
			if _, errno := g.try(r); errno == 0 {
				t.Errorf("%+v succeeded", r)
			}
		}
	}
	g.want(unix.EINVAL, on("..", args{Op: wire.OpStat}))
	// The last component is never followed: these act on the link, or fail.
	g.want(unix.EACCES, on("to-secret", args{Op: wire.OpOpen}))
	g.want(unix.EEXIST, on("to-secret", args{Op: wire.OpCreate}))
	g.want(unix.EINVAL, on("to-secret", args{Op: wire.OpSetAttr, Flags: wire.SetSize}))
	g.want(unix.EOPNOTSUPP, on("to-secret", args{Op: wire.OpSetAttr, Flags: wire.SetMode}))
	g.want(0, on("to-secret", args{Op: wire.OpSetAttr, Flags: wire.SetTimes}))
	expect.Equal(t, expect.Tree(t, dir), before)
	after := expect.Must(os.Stat(dir + "/secret"))
	expect.Equal(t, fmt.Sprint(after.Mode(), after.ModTime()), fmt.Sprint(info.Mode(), info.ModTime()))
}

func TestGitAndReadOnly(t *testing.T) {
	files := expect.Files{"own": "o", ".git/config": "c", "sub/.GiT/hooks/h": "h", "tree/.git": "gitdir: x", "link": "-> .git", "deep": "-> sub/.GiT/hooks"}
	for _, c := range []struct {
		access      spec.Access
		file, fresh string
	}{
		{spec.ReadWrite, ".git/config", ".git/new"},
		{spec.ReadWrite, "sub/.GiT/hooks/h", ".GIT"},
		{spec.ReadWrite, "tree/.git", "sub/.git. "},
		{spec.ReadWrite, "link/config", "link/new"},
		{spec.ReadWrite, "link/config", "sub/.g\u200cit"},
		{spec.ReadWrite, "deep/h", "deep/new"},
		{spec.ReadOnly, "own", "new"},
	} {
		dir := tree(t, files)
		g := share(t, dir, c.access)
		for _, r := range changes(c.file, c.fresh) {
			g.want(unix.EROFS, r)
		}
		// It can be read, and the handle for that changes nothing.
		handle := g.want(0, on(c.file, args{Op: wire.OpOpen, Flags: unix.O_RDONLY | unix.O_TRUNC})).Value
		g.want(unix.EBADF, on("", args{Op: wire.OpWrite, Handle: handle}, "x"))
		g.want(unix.EROFS, on("own", args{Op: wire.OpSetAttr, Handle: handle, Flags: wire.SetSize}))
		expect.Equal(t, expect.Tree(t, dir), files)

		for i := range changes("", "") {
			share(t, tree(t, files), spec.WithGit).want(0, changes(c.file, c.fresh)[i])
		}
	}
}

func TestNoPrivilegeIsPlanted(t *testing.T) {
	dir := tree(t, expect.Files{"old": ""})
	g := share(t, dir, spec.ReadWrite)
	expect.Equal(t, g.want(0, on("new", args{Op: wire.OpCreate, Mode: 0o6777})).Attr.Mode, unix.S_IFREG|0o777)
	expect.Equal(t, g.want(0, on("old", args{Op: wire.OpSetAttr, Flags: wire.SetMode, Mode: unix.S_IFDIR | 0o6755})).Attr.Mode, unix.S_IFREG|0o755)
	expect.Equal(t, g.want(0, on("fifo", args{Op: wire.OpMake, Mode: unix.S_IFIFO | 0o4666})).Attr.Mode, unix.S_IFIFO|0o666)
	g.want(unix.EACCES, on("fifo", args{Op: wire.OpOpen}))
	g.want(unix.ENOTDIR, on("fifo", args{Op: wire.OpSync}))
	g.want(unix.ENOTDIR, on("fifo/x", args{Op: wire.OpStat}))
	g.want(unix.EPERM, on("device", args{Op: wire.OpMake, Mode: unix.S_IFCHR | 0o666}))
	g.want(unix.EINVAL, on("old", args{Op: wire.OpRename, Flags: unix.RENAME_WHITEOUT}, "moved"))
}

func TestBounds(t *testing.T) {
	for openHandles.Load() > 0 { // the servers of earlier tests may still be closing their files
		time.Sleep(time.Millisecond)
	}
	defer func(old func() int64) { maxHandles = old }(maxHandles)
	maxHandles = func() int64 { return 2 }
	g := share(t, tree(t, expect.Files{"f": "text"}), spec.ReadWrite)
	open := on("f", args{Op: wire.OpOpen})
	first, second := g.want(0, open).Value, g.want(0, open).Value
	g.want(unix.ENFILE, open)
	g.want(0, on("", args{Op: wire.OpClose, Handle: first}))
	g.want(unix.EBADF, on("", args{Op: wire.OpClose, Handle: first}))
	g.want(0, open)
	for _, size := range []int64{-1, wire.MaxFileData + 1} {
		g.want(unix.EINVAL, on("", args{Op: wire.OpRead, Handle: second, Size: size}))
	}
	g.want(unix.ENAMETOOLONG, on(strings.Repeat("a/", 3000)+"a", args{Op: wire.OpStat}))
	g.want(unix.ENOSYS, on("f", args{Op: 99}))
	expect.OK(t, g.stream.Send(wire.Data, []byte("short")))
	expect.Error(t, <-g.ended, "malformed")
	expect.Equal(t, openHandles.Load(), 0)
}

func TestTheLargestWriteAndRead(t *testing.T) {
	g, data := share(t, tree(t, expect.Files{}), spec.ReadWrite), string(expect.Noise(1, wire.MaxFileData))
	handle := g.want(0, on("f", args{Op: wire.OpCreate, Flags: unix.O_RDWR, Mode: 0o600})).Value
	expect.Equal(t, g.want(0, on("", args{Op: wire.OpWrite, Handle: handle}, data)).Value, wire.MaxFileData)
	expect.Equal(t, string(g.want(0, on("", args{Op: wire.OpRead, Handle: handle, Size: wire.MaxFileData})).Data) == data, true)
	go func() { _ = g.stream.SendRequest(on("", args{Op: wire.OpWrite, Handle: handle}, data, data)) }()
	expect.Error(t, <-g.ended, "over the limit")
}

func TestARevokedGuestChangesNothing(t *testing.T) {
	dir := tree(t, expect.Files{"f": "text"})
	g := share(t, dir, spec.ReadWrite)
	write := on("", args{Op: wire.OpWrite, Handle: g.want(0, on("f", args{Op: wire.OpOpen, Flags: unix.O_WRONLY})).Value}, "late")
	g.revoke()
	expect.Is(t, <-g.ended, context.Canceled)
	// The pipe takes the second only when the first has been dealt with.
	expect.OK(t, g.stream.SendRequest(write))
	go func() { _, _ = g.stream.ReceiveReply(noBuffer) }()
	expect.OK(t, g.stream.SendRequest(write))
	expect.Equal(t, expect.Tree(t, dir), expect.Files{"f": "text"})
}

func TestAFolderThatBecameALink(t *testing.T) {
	dir := tree(t, expect.Files{"private/sub/key": "k", "shared": "-> private"})
	_, err := safefs.OpenRoot(dir + "/shared/sub")
	expect.Error(t, err, "has become a link")
}

func TestAReplacedFileIsStale(t *testing.T) {
	dir := tree(t, expect.Files{"f": "old", "next": "new"})
	g := share(t, dir, spec.ReadWrite)
	opened := g.want(0, on("f", args{Op: wire.OpOpen}))
	expect.OK(t, os.Rename(dir+"/next", dir+"/f"))
	g.want(unix.ESTALE, on("f", args{Op: wire.OpOpen, ID: opened.Attr.ID}))
	expect.Equal(t, string(g.want(0, on("", args{Op: wire.OpRead, Handle: opened.Value, Size: 9})).Data), "old")
}

func TestAPinHoldsAFileAndGrantsNothing(t *testing.T) {
	dir := tree(t, expect.Files{"f": "old", "next": "new", "sub/g": ""})
	g := share(t, dir, spec.ReadOnly)
	g.want(unix.EACCES, on("sub", args{Op: wire.OpOpen, Flags: unix.O_PATH}))
	pin := g.want(0, on("f", args{Op: wire.OpOpen, Flags: unix.O_PATH})).Value
	expect.OK(t, os.Rename(dir+"/next", dir+"/f"))
	g.want(unix.EBADF, on("", args{Op: wire.OpWrite, Handle: pin}, "x"))
	g.want(unix.EROFS, on("", args{Op: wire.OpOpen, Handle: pin, Flags: unix.O_RDWR}))
	opened := g.want(0, on("", args{Op: wire.OpOpen, Handle: pin})).Value
	expect.Equal(t, string(g.want(0, on("", args{Op: wire.OpRead, Handle: opened, Size: 9})).Data), "old")
}

func TestASingleFileHasNoNeighbours(t *testing.T) {
	files := expect.Files{"own": "o", "secret": "s", "sub/secret": "s"}
	dir := tree(t, files)
	g := shareMount(t, spec.Mount{Host: dir + "/own", Guest: "/live", Access: spec.WithGit, IsFile: true})
	for _, name := range []string{"secret", "./secret", "sub/secret", "own/../secret", "sub"} {
		attempts := append(changes(name, "new"), on(name, args{Op: wire.OpStat}), on(name, args{Op: wire.OpOpen}), on(name, args{Op: wire.OpOpen, Flags: unix.O_PATH}))
		for _, r := range attempts {
			if _, errno := g.try(r); errno == 0 {
				t.Errorf("%+v succeeded", r)
			}
		}
	}
	g.want(unix.EACCES, on(".", args{Op: wire.OpList}))
	g.want(unix.EACCES, on(".", args{Op: wire.OpSetAttr, Flags: wire.SetMode, Mode: 0o777}))
	g.want(unix.EACCES, on("own", args{Op: wire.OpRemove}))
	g.want(0, on("own", args{Op: wire.OpOpen, Flags: unix.O_RDWR}))
	expect.Equal(t, expect.Tree(t, dir), files)
}

func TestLocksAreBoundedAndEndWithTheirHandle(t *testing.T) {
	g := share(t, tree(t, expect.Files{"f": ""}), spec.ReadWrite)
	open := on("f", args{Op: wire.OpOpen, Flags: unix.O_RDWR})
	first, second := g.want(0, open).Value, g.want(0, open).Value
	lockByte := func(handle uint64, at int64) wire.FileRequest {
		a := wire.Lock{First: at, Last: at, Type: unix.F_WRLCK}.Args(0)
		a.Handle = handle
		return on("", a)
	}
	g.want(unix.EINVAL, lockByte(first, -1))
	g.want(unix.EBADF, lockByte(99, 0))
	g.want(0, lockByte(first, 0))
	g.want(unix.EAGAIN, lockByte(second, 0))
	for i := int64(1); i < maxLocks; i++ {
		g.want(0, lockByte(first, 2*i))
	}
	g.want(unix.ENOLCK, lockByte(second, 1))
	g.want(0, on("", args{Op: wire.OpClose, Handle: first}))
	g.want(0, lockByte(second, 0))
}

func TestALongListing(t *testing.T) {
	// Short names make the most entries in a batch, and so the largest reply.
	files := expect.Files{"\xff\n": "", strings.Repeat("n", 255): ""}
	for i := range 3000 {
		files[fmt.Sprint(i)] = ""
	}
	g, listed := share(t, tree(t, files), spec.ReadOnly), expect.Files{}
	for offset, count := int64(0), 0; ; {
		reply := g.want(0, on(".", args{Op: wire.OpList, Offset: offset}))
		for _, e := range expect.Must(wire.ParseEntries(reply.Data)) {
			listed[e.Name] = ""
			count++
		}
		if offset = int64(reply.Value); offset == 0 {
			expect.Equal(t, count, len(files))
			break
		}
	}
	expect.Equal(t, listed, files)
	g.want(0, on("\xff\n", args{Op: wire.OpStat}))
}
