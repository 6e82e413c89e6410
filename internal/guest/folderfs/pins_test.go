package folderfs

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestASecondTryGetsItsFileHoweverOftenItLooks(t *testing.T) {
	withKernel(t, expect.Files{"replaced": ""}, func(t *testing.T, k *kernel) {
		const thread = 7
		caller := fuse.InHeader{NodeId: fuse.FUSE_ROOT_ID, Caller: fuse.Caller{Pid: thread}}
		k.fs.pins.noteStale(thread)
		var found fuse.EntryOut
		for range 2 * maxPins {
			expect.Equal(t, k.raw.Lookup(nil, &caller, "replaced", &found), fuse.OK)
			expect.Equal(t, found.EntryTimeout(), 0)
			expect.Files{"next": "whole"}.Write(t, k.dir)
			expect.OK(t, os.Rename(k.dir+"/next", k.dir+"/replaced"))
		}
		expect.Equal(t, len(k.fs.pins.all), 1)

		caller.NodeId = found.NodeId
		stat := func() fuse.Status { return k.raw.GetAttr(nil, &fuse.GetAttrIn{InHeader: caller}, &fuse.AttrOut{}) }
		expect.Equal(t, stat(), fuse.OK)
		time.Sleep(pinTime + time.Millisecond)
		expect.Equal(t, stat(), fuse.Status(syscall.ESTALE))
	})
}
