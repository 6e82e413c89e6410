package mirrors

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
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
func OfHost(ctx context.Context, env config.Env, cache string) Set {
	host := system{layers: []fs.FS{os.DirFS("/")}, env: env}
	return cached(cache, fingerprint(host), func() (Set, error) {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		output, err := env.Command(ctx, "/bin/sh", "-c", Script).Output()
		set := Parse(string(output))
		host.addTools(set)
		if urls := host.dockerMirrors(); urls != "" {
			set.put(dockerMirror, urls)
		}
		sources := append(host.repositories(aptFiles...), env.Get("SANDBOX_DEBIAN_MIRROR"))
		if set.put(hostApt, strings.Join(sources, " ")); len(Set{hostApt: set[hostApt]}.List().Tokens()) == 0 {
			delete(set, hostApt)
		}
		return set, err
	})
}

// readerRevision must change whenever a system's files would be read differently.
const readerRevision = 1

// cached returns the set that is stored under a fingerprint, or else the one that find returns.
func cached(cache string, fingerprint []byte, find func() (Set, error)) (set Set) {
	path := fmt.Sprintf("%s-%.8x.json", cache, fingerprint)
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &set) == nil {
		return set
	}
	set, err := find()
	if err == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = durable.WriteJSON(path, set) // or it is found again
	}
	return set
}

// fingerprint covers the tools, their variables and their files.
func fingerprint(host system) []byte {
	h, env := sha256.New(), host.env
	_, _ = fmt.Fprintln(h, readerRevision, Script)
	prefixes := []string{"GOPROXY", "GOSUMDB", "GOPRIVATE", "GONO", "GOENV", "NPM_CONFIG_", "PIP_", "UV_", "MAVEN_HOME", "SANDBOX_DEBIAN_MIRROR"}
	for _, entry := range slices.Sorted(slices.Values(env.Vars)) {
		name := strings.ToUpper(entry)
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			_, _ = fmt.Fprintln(h, entry)
		}
	}
	home, xdg := env.Get("HOME"), host.home("XDG_CONFIG_HOME", ".config")
	files := []string{
		xdg + "/go/env", env.Get("GOENV"),
		home + "/.npmrc", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", env.Get("NPM_CONFIG_USERCONFIG"),
		xdg + "/pip/pip.conf", home + "/.pip/pip.conf", "/etc/pip.conf", "/etc/xdg/pip/pip.conf",
		env.Get("VIRTUAL_ENV") + "/pip.conf", env.Get("PIP_CONFIG_FILE"),
	}
	files = append(slices.Concat(files, host.settingsFiles(), host.dockerFiles()), host.home("RUSTUP_HOME", ".rustup")+"/toolchains", "/etc/apt/sources.list", "/etc/apt/sources.list.d")
	for _, tool := range []string{"go", "npm", "pip3"} {
		program, _ := env.LookPath(tool)
		files = append(files, program)
	}
	for _, dir := range host.programDirs() {
		files = append(files, dir+"/yarn", dir+"/uv", dir+"/cargo", dir+"/mvn")
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			_, _ = fmt.Fprintln(h, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return h.Sum(nil)
}
