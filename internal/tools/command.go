package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/spec"
)

// killGrace is how long a program has between SIGTERM and SIGKILL.
const killGrace = 2 * time.Second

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

// program returns the tool's command. Of the host's environment it gets only HOME and PATH,
// which find the user's programs and their settings.
func (t *declared) program(words ...string) *exec.Cmd {
	inProject := strings.NewReplacer("${"+spec.ProjectVariable+"}", t.project)
	cmd := &exec.Cmd{Dir: inProject.Replace(t.Dir), WaitDelay: killGrace}
	for _, word := range t.Command {
		cmd.Args = append(cmd.Args, inProject.Replace(word))
	}
	cmd.Args = append(cmd.Args, words...)

	search := searchPath(t.host, t.project)
	cmd.Env = []string{"HOME=" + t.host.Get("HOME"), "LANG=C.UTF-8", "SANDBOX_NAME=" + t.sandbox, spec.ProjectVariable + "=" + t.project}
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
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !within(path, t.project) { //nolint:forbidigo // with a slash, it reads no PATH
			return path, nil
		}
	}
	return "", errors.New("the host has no program " + name + " on its PATH")
}

// start runs cmd in a process group, which is killed when ctx or cmd ends. The returned channel is
// closed when cmd has been waited for.
func (t *declared) start(ctx context.Context, cmd *exec.Cmd) (<-chan struct{}, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	stdout, stderr := output{cmd.Stdout, make(chan struct{})}, output{cmd.Stderr, make(chan struct{})}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		// Pdeathsig kills the child when the thread that started it ends, so keep this thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			watch(ctx, cmd.Process.Pid, stdout.closed, stderr.closed)
			_ = cmd.Wait() // the caller reads cmd.ProcessState
		}
	}()
	if err := <-started; err != nil {
		return nil, fail(ExitBroken, fmt.Sprintf("the user can correct [tools.%s] in %s", t.Name, t.Source), "cannot start %s: %w", t.Name, err)
	}
	return ended, nil
}

// output is a program's stdout or stderr. closed is closed once no process has the pipe open.
type output struct {
	io.Writer
	closed chan struct{}
}

// ReadFrom is how exec.Cmd copies from its pipe.
func (d output) ReadFrom(pipe io.Reader) (int64, error) {
	defer close(d.closed)
	return io.Copy(d.Writer, pipe)
}

// watch returns when a process and its group have ended. It leaves the process unreaped, so that
// the PID cannot be reused for another group while watch may still signal it.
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
	timeout, cancel := context.WithTimeout(context.Background(), killGrace)
	defer cancel()
	for _, done := range []<-chan struct{}{exited, stdout, stderr} {
		select {
		case <-done:
		case <-timeout.Done():
		}
	}
	_ = unix.Kill(-pid, unix.SIGKILL)
	<-exited
}
