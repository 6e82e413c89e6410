package config

import (
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestProgramsAreFoundThroughTheEnv(t *testing.T) {
	dir := t.TempDir()
	expect.OK(t, os.WriteFile(dir+"/tool", []byte("#!/bin/sh\necho \"$(pwd) $GIVEN|$OF_THE_PROCESS\"\n"), 0o700))
	t.Setenv("OF_THE_PROCESS", "private")
	t.Chdir(dir)

	env := Env{Vars: []string{"PATH=.:" + dir, "GIVEN=yes"}}
	expect.Equal(t, expect.Must(env.LookPath("tool")), dir+"/tool")
	expect.Equal(t, string(expect.Must(env.Command(t.Context(), "tool").Output())), "/ yes|\n")
	expect.Is(t, env.Command(t.Context(), "sh").Run(), exec.ErrNotFound)
	expect.Equal(t, string(expect.Must(Env{WorkDir: dir}.Command(t.Context(), "./tool").Output())), "/ |\n")
}

func TestTheProxyComesFromTheEnv(t *testing.T) {
	transport := Env{Vars: []string{"https_proxy=http://127.0.0.1:3128", "NO_PROXY=direct.test"}}.Transport()
	for address, isProxied := range map[string]bool{"https://a.test": true, "https://direct.test": false, "http://a.test": false} {
		request := expect.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil))
		expect.Equal(t, expect.Must(transport.Proxy(request)) != nil, isProxied)
	}
}
