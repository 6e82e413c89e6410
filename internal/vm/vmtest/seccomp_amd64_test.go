package vmtest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/vm/firecracker"
)

// An empty filter counts in /proc/PID/status like any other, and only root can read a filter.
// So this has a thread of the VMM make a call that every real filter denies.
func TestSeccompStopsAForbiddenCall(t *testing.T) {
	t.Parallel()
	c := newConfig(t)
	c.Bare = true
	g := boot(t, c)
	if isDenied(t, cpuThread(t, g.PID())) {
		fmt.Printf("%s has real seccomp filters: they stopped a forbidden call\n", bench.DriverName)
		return
	}
	const empty = "EMPTY seccomp filters: they let a forbidden call through"
	if driver, ok := bench.Driver.(firecracker.Driver); ok && !strings.HasPrefix(driver.Program, bench.Cache.Dir) {
		fmt.Printf("%s has %s\n", driver.Program, empty)
		t.Skip("only a musl release build of Firecracker has real ones")
	}
	t.Errorf("%s has %s", bench.DriverName, empty)
}

// cpuThread returns the thread of Firecracker's first CPU. QEMU names none, and has one filter for all its threads.
func cpuThread(t *testing.T, pid int) (thread int) {
	tasks, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	must(t, err)
	_, isFirecracker := bench.Driver.(firecracker.Driver)
	for _, task := range tasks {
		name, _ := os.ReadFile(task + "/comm")
		// The stops of the main thread would reach the goroutine that waits for the VMM.
		if id, _ := strconv.Atoi(filepath.Base(task)); id != pid && (!isFirecracker || string(name) == "fc_vcpu 0\n") {
			return id
		}
	}
	t.Fatal("the VMM has no such thread")
	return 0
}

// isDenied swaps a thread's next system call for one that Linux has never implemented, and reports
// whether seccomp stopped it. The VMM is of no use afterwards.
func isDenied(t *testing.T, thread int) bool {
	runtime.LockOSThread() // the tracer is one thread
	defer runtime.UnlockOSThread()
	next := func() (status unix.WaitStatus) {
		_, err := unix.Wait4(thread, &status, unix.WALL, nil)
		must(t, err)
		return status
	}
	must(t, unix.PtraceSeize(thread))
	// Nobody could wait for a VMM that has a traced thread left.
	defer func() { _ = unix.PtraceDetach(thread) }()
	must(t, unix.PtraceInterrupt(thread))
	next()
	must(t, unix.PtraceSyscall(thread, 0))
	next()
	var registers unix.PtraceRegs
	must(t, unix.PtraceGetRegs(thread, &registers))
	registers.Orig_rax = unix.SYS_TUXCALL
	must(t, unix.PtraceSetRegs(thread, &registers))
	// A filter's SIGSYS comes with the call's return, or just after it.
	for range 2 {
		must(t, unix.PtraceSyscall(thread, 0))
		if status := next(); status.Signal() == unix.SIGSYS || status.StopSignal() == unix.SIGSYS {
			return true
		} else if !status.Stopped() {
			break
		}
	}
	return false
}
