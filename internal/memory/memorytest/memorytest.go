// Package memorytest gives memory tests real git, S3 servers on loopback, and an
// environment that is isolated from the user's.
package memorytest

import (
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The made-up keys of every test server.
const (
	accessKey = "test-access-key"
	secretKey = "test-secret-key"
)

// Run is m.Run with a new home, and none of the user's AWS or git settings,
// nor their keyring.
func Run(m *testing.M) int {
	home, err := os.MkdirTemp("", "memorytest")
	if err != nil {
		log.Fatal(err)
	}
	path, ci, temp := os.Getenv("PATH"), os.Getenv("CI"), os.TempDir()
	os.Clearenv()
	for name, value := range map[string]string{
		"PATH": path, "CI": ci, "TMPDIR": temp, "HOME": home, "LANG": "C.UTF-8", "SANDBOX_KEYRING": "off",
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey,
		"AWS_REGION": "us-east-1", "AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"GIT_CONFIG_NOSYSTEM": "1", "GIT_AUTHOR_NAME": "test", "GIT_AUTHOR_EMAIL": "test@example.com",
		"GIT_COMMITTER_NAME": "test", "GIT_COMMITTER_EMAIL": "test@example.com",
	} {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
	defer os.RemoveAll(home)
	defer func() { stopMinIO() }()
	return m.Run()
}

// Need skips the test if a program is missing; in CI it fails it instead.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		switch _, err := exec.LookPath(program); {
		case err == nil:
		case os.Getenv("CI") == "true":
			t.Fatalf("%s is not on PATH, and CI skips nothing", program)
		default:
			t.Skipf("%s is not on PATH; the scripts that .ci/run sources install it", program)
		}
	}
}

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Git runs the real git in dir and returns its output without the last newline.
func Git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	Need(t, "git")
	out, err := exec.Command("git", append([]string{"-C", dir}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSuffix(string(out), "\n")
}

// Sound checks that git finds no fault in the repository in dir, and no pending edit.
func Sound(t testing.TB, dir string) {
	t.Helper()
	if out := Git(t, dir, "fsck", "--strict", "--no-dangling") + Git(t, dir, "status", "--porcelain"); out != "" {
		t.Fatalf("git says of %s:\n%s", dir, out)
	}
}

// Write saves files below dir, by their slash-separated paths.
func Write(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		Check(t, os.MkdirAll(filepath.Dir(path), 0o777))
		Check(t, os.WriteFile(path, []byte(content), 0o666))
	}
}

// Read returns the regular files below dir, apart from those in .git.
func Read(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".git" {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	}))
	return files
}
