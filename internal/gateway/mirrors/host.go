package mirrors

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
)

const queryTimeout = 30 * time.Second

// OfHost returns the mirrors that the host's tools report. Asking them takes longer than a start,
// so the answer is cached, in a file whose name begins with cache, until something that they read
// changes.
func OfHost(ctx context.Context, cache string) (set Set) {
	path := fmt.Sprintf("%s-%.8x.json", cache, fingerprint())
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &set) == nil {
		return set
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	ask := exec.CommandContext(ctx, "/bin/sh", "-c", Script)
	ask.WaitDelay = time.Second
	output, err := ask.Output()
	set = Parse(string(output))
	if err == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = durable.WriteJSON(path, set) // or they are asked again
	}
	return set
}

// fingerprint covers the tools, their variables and their files.
func fingerprint() []byte {
	h := sha256.New()
	_, _ = fmt.Fprintln(h, Script)
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name := strings.ToUpper(entry)
		if slices.ContainsFunc([]string{"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONO", "GOENV", "NPM_CONFIG_", "PIP_"}, func(prefix string) bool {
			return strings.HasPrefix(name, prefix)
		}) {
			_, _ = fmt.Fprintln(h, entry)
		}
	}
	home := os.Getenv("HOME")
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config")
	files := []string{
		config + "/go/env", os.Getenv("GOENV"),
		home + "/.npmrc", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", os.Getenv("NPM_CONFIG_USERCONFIG"),
		config + "/pip/pip.conf", home + "/.pip/pip.conf", "/etc/pip.conf", "/etc/xdg/pip/pip.conf",
		os.Getenv("VIRTUAL_ENV") + "/pip.conf", os.Getenv("PIP_CONFIG_FILE"),
	}
	for _, tool := range []string{"go", "npm", "pip3"} {
		program, _ := exec.LookPath(tool)
		files = append(files, program)
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			_, _ = fmt.Fprintln(h, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return h.Sum(nil)
}
