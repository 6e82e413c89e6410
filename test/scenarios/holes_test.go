package scenarios

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/rogpeppe/go-internal/testscript"
)

func canMountFUSE() bool {
	_, err := exec.LookPath("fusermount3")
	return syscall.Access("/dev/fuse", syscall.O_RDWR) == nil && (err == nil || os.Getuid() == 0)
}

// no-holes DIR mounts a filesystem that, like eCryptfs, fills a file that is made longer.
// It has no room for a file of more than 1 GiB.
func mountWithoutHolesCmd(ts *testscript.TestScript, _ bool, args []string) {
	dir, lower := ts.MkAbs(args[0]), ts.MkAbs(args[0]+".lower")
	ts.Check(os.Mkdir(dir, 0o700))
	ts.Check(os.Mkdir(lower, 0o700))
	root, err := fs.NewLoopbackRoot(lower)
	ts.Check(err)
	server, err := fs.Mount(dir, &fillingNode{root.(*fs.LoopbackNode)}, &fs.Options{MountOptions: fuse.MountOptions{DirectMount: true}})
	ts.Check(err)
	ts.Defer(func() { _ = server.Unmount() })
}

type fillingNode struct{ *fs.LoopbackNode }

func (n *fillingNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &fillingNode{child.(*fs.LoopbackNode)}
}

func (n *fillingNode) Setattr(ctx context.Context, f fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	size, _ := in.GetSize()
	if size > 1<<30 {
		return syscall.ENOSPC
	}
	if file, ok := f.(fs.FileAllocater); ok && size > 0 {
		if errno := file.Allocate(ctx, 0, size, 0); errno != 0 {
			return errno
		}
	}
	return n.LoopbackNode.Setattr(ctx, f, in, out)
}
