package guest

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestOnlyWipeOnForkIsRefused(t *testing.T) {
	runtime.LockOSThread() // so that the filter ends with the test
	page := expect.Must(unix.Mmap(-1, 0, unix.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	expect.OK(t, unix.Madvise(page, unix.MADV_WIPEONFORK))
	expect.OK(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) // which root does without
	expect.OK(t, refuseWipeOnFork())
	expect.Is(t, unix.Madvise(page, unix.MADV_WIPEONFORK), unix.EINVAL)
	expect.OK(t, unix.Madvise(page, unix.MADV_DONTNEED))
}
