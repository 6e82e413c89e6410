// Package config reads what the user has set up: the state and cache directories,
// the project, its settings file, and which of those settings the user trusts.
package config

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/sandbox/sandbox/internal/hint"
)

// Env is the environment and the working directory of whoever made a request.
// A front builds one and passes it down, so that no code below reads the process's own.
type Env struct {
	// Vars are KEY=VALUE.
	Vars []string
	// WorkDir is absolute and has no symbolic link in it. It is "" if it has been deleted.
	WorkDir string
}

// ProcessEnv returns the Env of this process.
func ProcessEnv() Env {
	env := Env{Vars: os.Environ()}
	env.WorkDir, _ = syscall.Getwd() // unlike os.Getwd, this has no links
	return env
}

// Get returns the value of a variable, or "".
func (e Env) Get(name string) string {
	for _, entry := range e.Vars {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// With returns e with one variable set.
func (e Env) With(name, value string) Env {
	others := slices.DeleteFunc(slices.Clone(e.Vars), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	return Env{Vars: append(others, name+"="+value), WorkDir: e.WorkDir}
}

// Abs makes a path from a command line absolute. It expands "~/", which a shell
// leaves alone in --flag=~/x.
func (e Env) Abs(path string) string { return e.absFrom(e.WorkDir, path) }

func (e Env) absFrom(dir, path string) string {
	if home := e.Get("HOME"); home != "" && strings.HasPrefix(path+"/", "~/") {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// LookPath is exec.LookPath with e's PATH and working directory. Its result is absolute.
// It skips the relative directories of PATH, where a guest may have written a program.
func (e Env) LookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return exec.LookPath(e.Abs(name))
	}
	for _, dir := range filepath.SplitList(e.Get("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// Command is exec.CommandContext with e's PATH and variables. The program runs in "/",
// since in a project it could pick up files that a guest wrote, such as an .npmrc.
func (e Env) Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	program, err := e.LookPath(name)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Err, cmd.Dir = err, "/"
	cmd.Env = append([]string{}, e.Vars...) // nil would mean this process's
	// A daemon that the program starts, such as gpg-agent, may keep its output open.
	cmd.WaitDelay = time.Second
	return cmd
}

// Transport returns a copy of http.DefaultTransport that uses the proxy which e names.
func (e Env) Transport() *http.Transport {
	get := func(name string) string { return cmp.Or(e.Get(name), e.Get(strings.ToLower(name))) }
	proxies := httpproxy.Config{HTTPProxy: get("HTTP_PROXY"), HTTPSProxy: get("HTTPS_PROXY"), NoProxy: get("NO_PROXY")}
	proxyFor := proxies.ProxyFunc()
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) }
	transport.MaxIdleConnsPerHost = 8 // for parallel downloads from one server
	return transport
}

// Home returns the directory for what cannot be made again, such as sandboxes.
func (e Env) Home() (string, error) {
	return e.userDir("SANDBOX_HOME", "XDG_DATA_HOME", ".local/share")
}

// Cache returns the directory for what can be pulled or built again.
func (e Env) Cache() (string, error) { return e.userDir("SANDBOX_CACHE", "XDG_CACHE_HOME", ".cache") }

// ConfigDir returns the directory of the user's own settings.
func (e Env) ConfigDir() (string, error) {
	return e.userDir("SANDBOX_CONFIG", "XDG_CONFIG_HOME", ".config")
}

func (e Env) userDir(own, xdg, belowHome string) (string, error) {
	if dir := e.Get(own); dir != "" {
		return e.Abs(dir), nil
	}
	if dir := e.Get(xdg); filepath.IsAbs(dir) {
		return filepath.Join(dir, "sandbox"), nil
	}
	if e.Get("HOME") == "" {
		return "", hint.With(errors.New("HOME is not set"), "set HOME, or %s", own)
	}
	return e.Abs(filepath.Join(e.Get("HOME"), belowHome, "sandbox")), nil
}
