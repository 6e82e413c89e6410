package vm_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/vm"
)

func sandboxDir(t *testing.T) string {
	return expect.Files{"kernel": "k\n", "initrd": "i\n", "disk": "d\n", "layer": "l\n", "secret": "s\n", "vm/stale": ""}.Write(t, t.TempDir())
}

func specIn(dir string, console io.Writer) vm.Spec {
	return vm.Spec{
		Dir: dir + "/vm", Kernel: dir + "/kernel", Initrd: expect.Must(os.Open(dir + "/initrd")),
		Disk: dir + "/disk", Layers: []string{dir + "/layer"}, Console: console,
	}
}

// program stands in for a VMM.
func program(args ...string) vm.Command {
	c := vm.Command{Args: args}
	for _, pattern := range []string{"/usr", "/bin", "/lib*"} {
		c.Programs = append(c.Programs, expect.Must(filepath.Glob(pattern))...)
	}
	return c
}

func output(t *testing.T, c vm.Command) string {
	var console strings.Builder
	spec := specIn(sandboxDir(t), &console)
	expect.OK(t, spec.Prepare())
	<-expect.Must(vm.Launch(t.Context(), spec, c)).Done()
	return console.String()
}

func TestAVMMInheritsNothing(t *testing.T) {
	t.Setenv("TOKEN", "made up")
	expect.Equal(t, output(t, program("env")), "")

	leaked := expect.Must(syscall.Open(os.DevNull, syscall.O_RDONLY, 0))
	defer syscall.Close(leaked)
	const high = 99 // beyond those that a VMM is given
	expect.OK(t, syscall.Dup3(leaked, high, 0))
	defer syscall.Close(high)
	c := program("sh", "-c", `n=0; while [ $n -lt 200 ]; do [ -e /proc/self/fd/$n ] && echo $n; n=$((n+1)); done; cat <&3; cat <&5`)
	c.Files = []*os.File{expect.Must(os.Open(sandboxDir(t) + "/secret"))}
	expect.Equal(t, output(t, c), "0\n1\n2\n3\n4\n5\ni\ns\n")
}

func TestAVMMReachesOnlyItsOwnFilesWhereTheKernelHasLandlock(t *testing.T) {
	for script, allowed := range map[string]bool{
		"cat ../kernel drive0 drive1": true, "echo >>drive0": true, "echo >new && rm new": true, "[ ! -e stale ]": true,
		"cat ../secret": false, "ls ..": false, "echo >>drive1": false, "echo >>../kernel": false,
		"echo >../new": false, "rm ../disk": false, "ln ../secret mine": false,
	} {
		out := output(t, program("sh", "-c", script))
		if failed := strings.Contains(out, "the VMM ended: exit status"); failed != (!allowed && vm.LandlockVersion() > 0) {
			t.Errorf("%s: failed is %v: %s", script, failed, out)
		}
	}
}

func TestOneVMPerDisk(t *testing.T) {
	var console strings.Builder
	spec := specIn(sandboxDir(t), &console)
	first := expect.Must(vm.Launch(t.Context(), spec, program("sleep", "600")))
	defer first.Kill()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := vm.Launch(ended, spec, program("true"))
	expect.Is(t, err, context.Canceled)

	running, stop := first.While(t.Context())
	defer stop()
	expect.OK(t, running.Err())
	first.Kill()
	<-running.Done()
	expect.Is(t, context.Cause(running), vm.ErrExited)
	<-expect.Must(vm.Launch(t.Context(), spec, program("true"))).Done()
	expect.Equal(t, console.String(), "")
}

func TestAFailedLaunchHoldsNothingAndMakesNoDisk(t *testing.T) {
	spec := specIn(sandboxDir(t), io.Discard)
	_, err := vm.Launch(t.Context(), spec, program("/no/such/vmm"))
	expect.Error(t, err, "start the VMM")
	expect.OK(t, expect.Must(flock.Try(spec.Disk, flock.Exclusive)).Close())

	expect.OK(t, os.Remove(spec.Disk))
	_, err = vm.Launch(t.Context(), spec, program("true"))
	expect.Is(t, err, os.ErrNotExist)
}

// TestMain plays a supervisor, when there is one to be killed.
func TestMain(m *testing.M) {
	if dir := os.Getenv("SUPERVISE"); dir != "" {
		c := program("/bin/sh", "-c", "read -r line <&5; echo $line")
		c.Files = []*os.File{os.Stdin}
		p := expect.Must(vm.Launch(context.Background(), specIn(dir, os.Stdout), c))
		fmt.Println("launched")
		<-p.Done()
		return
	}
	m.Run()
}

func TestAVMMDiesWithItsParent(t *testing.T) {
	parent := exec.Command(expect.Must(os.Executable()))
	parent.Env = []string{"SUPERVISE=" + sandboxDir(t)}
	input, parentsOutput := expect.Must(parent.StdinPipe()), expect.Must(parent.StdoutPipe())
	console := bufio.NewReader(parentsOutput)
	expect.OK(t, parent.Start())
	expect.Equal(t, expect.Must(console.ReadString('\n')), "launched\n")
	expect.OK(t, parent.Process.Kill())
	expect.Must(parent.Process.Wait())
	_, _ = io.WriteString(input, "I outlived it\n")
	expect.Equal(t, string(expect.Must(io.ReadAll(console))), "")
}
