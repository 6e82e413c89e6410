package toolchain

import (
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/rootfs"
)

// installNodeIn makes an installation of nvm's in home, whose program is the given one.
func installNodeIn(t *testing.T, home string, major int, program []byte) string {
	t.Helper()
	return expect.Files{
		"bin/node": string(program), "bin/npm": "", "bin/private-tool": "", "etc/npmrc": "token",
		"lib/node_modules/npm/index.js": "", "lib/node_modules/npm/npmrc": "token", "lib/node_modules/private/index.js": "",
		"include/node/node_version.h": fmt.Sprintf("#define NODE_MAJOR_VERSION %d\n#define NODE_MINOR_VERSION 1\n#define NODE_PATCH_VERSION 0\n", major),
	}.Write(t, filepath.Join(home, ".nvm/versions/node", fmt.Sprint("v", major)))
}

func programOfHost(name string) []byte {
	return expect.Must(os.ReadFile(expect.Must(exec.LookPath(name))))
}

func TestEachToolchainComesFromTheFirstSourceThatHasIt(t *testing.T) {
	home := expect.Must(filepath.EvalSymlinks(t.TempDir()))
	env := config.Env{Vars: []string{"HOME=" + home}}
	installNodeIn(t, home, 2, programOfHost("true"))
	newest := installNodeIn(t, home, 22, programOfHost("true"))
	installNodeIn(t, home, 24, programOfHost("git")) // which needs libraries that are not a guest's
	installNodeIn(t, home, 26, []byte("#!/bin/sh"))
	origin := func(project, entry string, old Set) string {
		return expect.Must(Resolve(env, project, []string{entry}, old))[0].Origin()
	}
	for entry, want := range map[string]string{"node": newest, "node@22.1": newest, "node@22.2": "npm", "node@20": "Debian", "node@24": "npm", "node@26": "npm"} {
		expect.Equal(t, origin("", entry, nil), want)
	}
	expect.Equal(t, origin(home, "node@22", nil), "npm")
	expect.Equal(t, origin("", "node@22", Set{{Name: "node", Version: "22"}}), "npm")
}

func TestToolchainsBringThoseThatTheyNeed(t *testing.T) {
	set := expect.Must(Resolve(config.Env{}, "", []string{"maven", "python@3.7", "pnpm@9"}, nil))
	expect.Equal(t, fmt.Sprint(set), "[node pnpm@9 uv python@3.7 java maven]")
	for _, step := range set.Needs().Steps {
		expect.OK(t, exec.Command("sh", "-nc", step.Script).Run())
	}
	expect.Equal(t, len(set.Needs().Steps), 3)
}

func TestMistakesInToolchainsAreNamed(t *testing.T) {
	for want, entries := range map[string][]string{
		`no toolchain "nodejs"`: {"nodejs"}, `"22; reboot" is not a version`: {"node@22; reboot"}, `"" is not a version`: {"go@"},
		`"stable" is not a version`: {"go@stable"}, "there is no java@17": {"java@17"}, "both go@1.24 and go@1.26": {"go@1.24", "go@1.26"},
	} {
		_, err := Resolve(config.Env{}, "", entries, nil)
		expect.Error(t, err, want)
	}
}

func packed(t *testing.T, l layout, dir string) expect.Files {
	t.Helper()
	tree := expect.Must(rootfs.New(t.TempDir()))
	defer tree.Close()
	expect.OK(t, l.pack(t.Context(), tree, dir, "/guest"))
	files := expect.Files{}
	for _, name := range tree.Files() {
		f := expect.Must(tree.Open(name))
		files[strings.TrimPrefix(name, "/")] = string(expect.Must(io.ReadAll(f)))
	}
	return files
}

func TestADiskLacksTheUsersSettingsAndPackages(t *testing.T) {
	files := packed(t, nodeLayout, installNodeIn(t, t.TempDir(), 22, nil))
	expect.Equal(t, slices.Sorted(maps.Keys(files)), []string{"bin/node", "bin/npm", "include/node/node_version.h", "lib/node_modules/npm/index.js", "lib/node_modules/npm/npmrc"})
	expect.Equal(t, files["lib/node_modules/npm/npmrc"], "prefix=${HOME}/.local\n")
}

func TestPythonIsMovedToItsPlaceInTheGuest(t *testing.T) {
	dir := t.TempDir()
	program := "\x7fELF\x00" + dir + "/lib\x00rest"
	files := packed(t, pythonLayout, expect.Files{
		"bin/python3": program, "bin/pip": "#!" + dir + "/bin/python3", "lib/python3.12/os.py": "",
		"lib/python3.12/site-packages/pip/main.py": "", "lib/python3.12/site-packages/private.py": "",
	}.Write(t, dir))
	expect.Equal(t, files, expect.Files{
		"bin/python3": "\x7fELF\x00$ORIGIN/../lib" + strings.Repeat("\x00", len(dir)-9) + "rest", "bin/pip": "#!/guest/bin/python3",
		"lib/python3.12/os.py": "", "lib/python3.12/site-packages/pip/main.py": "",
	})
}

func TestInstallInputs(t *testing.T) {
	isInput := InstallInputs([]string{"/scripts/", "*.proto"})
	for name, want := range map[string]bool{
		"go.sum": true, "packages/a/package.json": true, "requirements/ci.txt": true, "scripts/x/y.sh": true, "api/a.proto": true,
		"main.go": false, "notes.txt": false, "src/scripts/y.sh": false, "scripts": false,
	} {
		if isInput(name) != want {
			t.Errorf("%s is an input: %v", name, !want)
		}
	}
}
