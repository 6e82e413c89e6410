package mirrors

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
)

const queryTimeout = 30 * time.Second

// OfHost returns the mirrors that the host's tools report. Asking them takes longer than a start,
// so the answer is cached, in a file whose name begins with cache, until something that they read
// changes.
func OfHost(ctx context.Context, env config.Env, cache string) (set Set) {
	path := fmt.Sprintf("%s-%.8x.json", cache, fingerprint(env))
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &set) == nil {
		return set
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	output, err := env.Command(ctx, "/bin/sh", "-c", Script).Output()
	set = Parse(string(output))
	if err == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = durable.WriteJSON(path, set) // or they are asked again
	}
	return set
}

// fingerprint covers the tools, their variables and their files.
func fingerprint(env config.Env) []byte {
	h := sha256.New()
	_, _ = fmt.Fprintln(h, Script)
	for _, entry := range slices.Sorted(slices.Values(env.Vars)) {
		name := strings.ToUpper(entry)
		if slices.ContainsFunc([]string{"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONO", "GOENV", "NPM_CONFIG_", "PIP_"}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		}) {
			_, _ = fmt.Fprintln(h, entry)
		}
	}
	home := env.Get("HOME")
	xdg := cmp.Or(env.Get("XDG_CONFIG_HOME"), home+"/.config")
	files := []string{
		xdg + "/go/env", env.Get("GOENV"),
		home + "/.npmrc", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", env.Get("NPM_CONFIG_USERCONFIG"),
		xdg + "/pip/pip.conf", home + "/.pip/pip.conf", "/etc/pip.conf", "/etc/xdg/pip/pip.conf",
		env.Get("VIRTUAL_ENV") + "/pip.conf", env.Get("PIP_CONFIG_FILE"),
	}
	for _, tool := range []string{"go", "npm", "pip3"} {
		program, _ := env.LookPath(tool)
		files = append(files, program)
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			_, _ = fmt.Fprintln(h, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return h.Sum(nil)
}
