package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/spec"
)

// grace is how long a program has between SIGTERM and SIGKILL.
const grace = 2 * time.Second

func (t *declared) runCommand(ctx context.Context, call *Call) (Result, error) {
	var words []string
	if err := json.Unmarshal(call.Args, &words); err != nil {
		return Result{}, err
	}
	cmd := t.program(words...)
	stdout, stderr := &capture{limit: call.limit}, &capture{limit: call.limit}
	if cmd.Stdout, cmd.Stderr = stdout, stderr; t.Stdin {
		cmd.Stdin = bytes.NewReader(call.input)
	}
	ended, err := t.start(ctx, cmd)
	if err != nil {
		return Result{}, err
	}
	<-ended
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	result := Result{Text: string(stdout.text), Notes: string(stderr.text), Exit: status.ExitStatus()}
	if status.Signaled() {
		result.Exit = 128 + int(status.Signal())
	}
	return result, ctx.Err()
}

// program has nothing of our environment but what finds the user's programs and their settings.
func (t *declared) program(words ...string) *exec.Cmd {
	inProject := strings.NewReplacer("${"+spec.ProjectVariable+"}", t.project)
	cmd := &exec.Cmd{Dir: inProject.Replace(t.Dir), WaitDelay: grace}
	for _, word := range t.Command {
		cmd.Args = append(cmd.Args, inProject.Replace(word))
	}
	cmd.Args = append(cmd.Args, words...)

	search := searchPath(t.project)
	cmd.Env = []string{"HOME=" + os.Getenv("HOME"), "LANG=C.UTF-8", "SANDBOX_NAME=" + t.sandbox, spec.ProjectVariable + "=" + t.project}
	cmd.Env = append(cmd.Env, "PATH="+strings.Join(search, ":"))
	for _, secret := range t.secrets {
		cmd.Env = append(cmd.Env, secret.Name+"="+secret.Value)
	}
	for _, pair := range t.fill(t.Env) {
		if cmd.Env = append(cmd.Env, pair[0]+"="+pair[1]); pair[0] == "PATH" {
			search = filepath.SplitList(pair[1])
		}
	}
	cmd.Path, cmd.Err = t.findProgram(cmd.Args[0], search)
	if cmd.Err == nil && t.checkProject != nil {
		cmd.Err = t.checkProject(t.project)
	}
	return cmd
}

func (t *declared) findProgram(name string, search []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range search {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !within(path, t.project) {
			return path, nil
		}
	}
	return "", errors.New("the host has no program " + name + " on its PATH")
}

// start runs cmd in a process group, which is ended when ctx or cmd is. The
// channel is closed when cmd has been waited for.
func (t *declared) start(ctx context.Context, cmd *exec.Cmd) (<-chan struct{}, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	stdout, stderr := drain{cmd.Stdout, make(chan struct{})}, drain{cmd.Stderr, make(chan struct{})}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		// The child is killed when the thread that started it ends, so this one must not.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			watch(ctx, cmd.Process.Pid, stdout.closed, stderr.closed)
			_ = cmd.Wait() // its ProcessState says it all
		}
	}()
	if err := <-started; err != nil {
		return nil, fail(ExitBroken, fmt.Sprintf("the user can correct [tools.%s] in %s", t.Name, t.Source), "cannot start %s: %w", t.Name, err)
	}
	return ended, nil
}

// drain is an output of a program, and tells when no process has it open any more.
type drain struct {
	io.Writer
	closed chan struct{}
}

// ReadFrom is how exec.Cmd copies from its pipe.
func (d drain) ReadFrom(pipe io.Reader) (int64, error) {
	defer close(d.closed)
	return io.Copy(d.Writer, pipe)
}

// watch returns when a process has ended, and its group with it. It leaves it unreaped,
// so that its number cannot come to mean another's group while this may still signal it.
func watch(ctx context.Context, pid int, stdout, stderr <-chan struct{}) {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		for errors.Is(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
			continue
		}
	}()
	select {
	case <-exited:
	case <-ctx.Done():
		_ = unix.Kill(-pid, unix.SIGTERM)
	}
	// A child such as tee may not have passed on the last of the output yet.
	patience, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	for _, done := range []<-chan struct{}{exited, stdout, stderr} {
		select {
		case <-done:
		case <-patience.Done():
		}
	}
	_ = unix.Kill(-pid, unix.SIGKILL)
	<-exited
}
