package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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
	inProject := strings.NewReplacer("${"+ProjectVariable+"}", t.project)
	cmd := &exec.Cmd{Dir: inProject.Replace(t.Dir), WaitDelay: grace}
	for _, word := range t.Command {
		cmd.Args = append(cmd.Args, inProject.Replace(word))
	}
	cmd.Args = append(cmd.Args, words...)

	// A guest can write to the project, with its .venv and node_modules/.bin.
	search := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) || Within(dir, t.project) })
	cmd.Env = []string{"HOME=" + os.Getenv("HOME"), "LANG=C.UTF-8", "SANDBOX_NAME=" + t.sandbox, ProjectVariable + "=" + t.project}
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
	return cmd
}

func (t *declared) findProgram(name string, search []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range search {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !Within(path, t.project) {
			return path, nil
		}
	}
	return "", errors.New("the host has no program " + name + " on its PATH")
}

// Within reports whether path is in dir, which may be "", by name or through links.
func Within(path, dir string) bool {
	inside := func(path, dir string) bool {
		rel, err := filepath.Rel(dir, path)
		return err == nil && filepath.IsAbs(dir) && filepath.IsLocal(rel)
	}
	realPath, _ := filepath.EvalSymlinks(path)
	realDir, _ := filepath.EvalSymlinks(dir)
	return inside(path, dir) || inside(realPath, realDir)
}

// start runs cmd in a process group, which is ended when ctx is. The channel
// is closed when cmd has been waited for.
func (t *declared) start(ctx context.Context, cmd *exec.Cmd) (<-chan struct{}, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		// The child is killed when the thread that started it ends, so this one must not.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			watch(ctx, cmd.Process.Pid)
			_ = cmd.Wait() // its ProcessState says it all
		}
	}()
	if err := <-started; err != nil {
		return nil, fail(ExitBroken, fmt.Sprintf("the user can correct [tools.%s] in %s", t.Name, t.Source), "cannot start %s: %w", t.Name, err)
	}
	return ended, nil
}

// watch returns when a process has ended. It leaves it unreaped, so that its
// number cannot come to mean another's group while this may still signal it.
func watch(ctx context.Context, pid int) {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		for errors.Is(unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
			continue
		}
	}()
	select {
	case <-exited:
		return
	case <-ctx.Done():
	}
	_ = unix.Kill(-pid, unix.SIGTERM)
	select {
	case <-exited:
	case <-time.After(grace):
	}
	_ = unix.Kill(-pid, unix.SIGKILL)
	<-exited
}
