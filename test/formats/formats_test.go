// Package formats checks that this release opens what earlier ones have stored.
//
// Each folder of testdata is a user's files as the binary once wrote them, and
// never changes: a new format gets a new folder. Their keys are made up. They
// lack what is large and not our format: images, disks and RAM.
package formats

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/test/rig"
)

var bench *rig.Rig

func TestMain(m *testing.M) {
	var err error
	if bench, err = rig.New(context.Background()); err != nil {
		log.Fatal(err)
	}
	defer bench.Close()
	m.Run()
}

type user struct {
	*testing.T
	dir string
}

const box = "home/sandboxes/box/"

// copyFixture copies a fixture, which says /fixture for wherever it is.
func copyFixture(t *testing.T, fixture string) user {
	u := user{t, t.TempDir()}
	files := os.DirFS(filepath.Join("testdata", fixture))
	expect.OK(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		to := u.path(strings.Replace(name, "dot-git", ".git", 1))
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(to, 0o700))
		}
		data := string(expect.Must(fs.ReadFile(files, name)))
		if filepath.Ext(name) == ".json" {
			data = strings.ReplaceAll(data, `"/fixture/`, `"`+u.dir+"/")
		}
		return os.WriteFile(to, []byte(data), 0o600)
	}))
	return u
}

// unpack is copyFixture for a whole home, which it gives its disks and images.
func unpack(t *testing.T, fixture string) user { //nolint:unparam // only one format has a whole home so far
	u := copyFixture(t, fixture)
	trust := fmt.Sprintf("home/trust/%x.json", sha256.Sum256([]byte(u.path("project/sandbox.toml"))))
	expect.OK(t, os.Rename(u.path("home/trust/project.json"), u.path(trust)))
	for _, checkpoint := range []string{"live", "snapshots/old"} {
		expect.OK(t, images.WriteDisk(bench.BlankDisk, u.path(box+checkpoint+"/disk.img")))
	}
	for _, pin := range []string{"image", "drive-3c0822201fdd"} {
		expect.Must(bench.Image.Pin(u.path(box+pin), filepath.Join(bench.Dir, "copies")))
	}
	t.Cleanup(func() {
		// To stop one that is only suspended would boot it, for its notes.
		if _, err := os.Stat(u.path(box + "control.sock")); err == nil {
			_, _ = u.try("down")
		}
	})
	return u
}

func (u user) path(name string) string { return filepath.Join(u.dir, name) }

func (u user) try(command string) (string, error) {
	cmd := exec.Command(bench.Binary, strings.Fields(command)...)
	cmd.Dir, cmd.Env = u.path("project"), append(bench.Environment(u.dir), "SANDBOX_NAME=box")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// sees runs a command that must work, and print something like each pattern.
func (u user) sees(command string, patterns ...string) {
	u.Helper()
	out, err := u.try(command)
	for _, pattern := range append(patterns, "") {
		if err != nil || !regexp.MustCompile(pattern).MatchString(out) {
			u.Errorf("sandbox %s: %v, want %q in:\n%s", command, err, pattern, out)
			return
		}
	}
}

func TestFormat1Opens(t *testing.T) {
	u := unpack(t, "1")
	u.sees("ls", "box +suspended")
	u.sees("status --json", `"cpus": 1`, `"ram_bytes": 268435456`, `"guest": "/data"`, `"name": "greet"`, `"files": 2`, `/vault"`)
	u.sees("snapshot ls", "old")
	u.sees("net ls", `api\.example\.com`)
	u.sees("net log", `denied\.example\.com`)
	u.sees("tools log", "greet.*world")
	u.sees("tools log --json", `"duration_ms": ?4`)
	u.sees("secret ls", `EXAMPLE_KEY.*api\.example\.com`, "FROM_ENV.*EXAMPLE_TOKEN")
	value, err := secrets.Store{Home: u.path("home")}.Value(t.Context(), "EXAMPLE_KEY")
	expect.OK(t, err)
	expect.Equal(t, value, "made-up-value-0123456789")
	u.sees("browser ls", `work.*app\.example\.com.*shop\.example\.com`)
	u.sees("memory --dir ../vault log", "(?s)Second note.*First note")
	u.sees("memory --dir ../vault status --json", `/remote"`)

	// The project is still trusted, and RAM of another release gives way to a boot.
	u.sees("up", "another release of sandbox saved it")
	u.sees("exec -- cat /data/shared.txt", "shared")
	u.sees("exec -- grep -r Second /memory/timeline", "Second note")
	u.sees("exec -- tools async wait 2j6szs", "hello later")
	// The disk is blank, so it lacks all that the baseline has.
	u.sees("diff", "-from the host")
	u.sees("snapshot restore old")
}

func TestFormat1OfARemoteIsClonedAndPushedTo(t *testing.T) {
	u := unpack(t, "1")
	u.sees("memory --dir ../clone pull " + u.path("remote"))
	u.sees("memory --dir ../clone log", "(?s)Second note.*First note")
	u.sees("memory --dir ../clone note Third")
	u.sees("memory --dir ../clone push")
	u.sees("memory --dir ../vault pull")
	u.sees("memory --dir ../vault log", "Third")
}

func TestFormat1OfAnArtifactVerifies(t *testing.T) {
	artifact, err := store.Load("testdata/1/artifact")
	expect.OK(t, err)
	expect.Equal(t, len(artifact.Files), 1)
	expect.OK(t, artifact.Verify())
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	for pattern, command := range map[string]string{
		box + "sandbox.json":                "status",
		box + "live/drives.json":            "up",
		box + "live/ram/saved.json":         "up",
		box + "snapshots/old/snapshot.json": "snapshot restore old",
		box + "tools.log":                   "tools log",
		"home/secrets/secrets.json":         "secret rm FROM_ENV",
		"home/trust/*.json":                 "trust",
		"home/browser/identities/work.json": "browser ls",
		"vault/.git/sandbox/vault.json":     "memory --dir ../vault push",
		"remote/manifest.json":              "memory --dir ../vault pull",
		box + "live/workspace/baseline":     "diff",
	} {
		t.Run(filepath.Base(pattern), func(t *testing.T) {
			u := unpack(t, "1")
			file := expect.Must(filepath.Glob(u.path(pattern)))[0]
			newer := regexp.MustCompile(`"version": ?1`).ReplaceAll(expect.Must(os.ReadFile(file)), []byte(`"version": 99`))
			expect.OK(t, os.WriteFile(file, newer, 0o600))
			out, err := u.try(command)
			// A list shows the problem in its row, and goes on.
			if err == nil && command != "browser ls" || !strings.Contains(out, "format 99") || !strings.Contains(out, filepath.Dir(file)) {
				t.Errorf("sandbox %s: %v\n%s", command, err, out)
			}
			expect.Equal(t, expect.Must(os.ReadFile(file)), newer)
		})
	}
}
