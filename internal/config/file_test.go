package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

func projectWith(t *testing.T, text string) string {
	t.Helper()
	t.Setenv("SANDBOX_HOME", t.TempDir())
	dir := t.TempDir()
	writeSettings(t, dir, text)
	return dir
}

func writeSettings(t *testing.T, dir, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, config.FileName), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestLoadReadsFilesAsEditorsSaveThem(t *testing.T) {
	const plain = "# mine\nprofile = \"desktop\"\ncpus = 4\nram = \"2gb\"\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain": plain, "BOM": "\ufeff" + plain, "CRLF": strings.ReplaceAll(plain, "\n", "\r\n"), "UTF-16": wide,
	} {
		f, err := config.ProcessEnv().Load(projectWith(t, text))
		if err != nil || f.Settings.Profile != "desktop" || f.Settings.CPUs != 4 || f.Settings.RAM != 2*spec.GiB {
			t.Errorf("%s: got %+v, %v", name, f, err)
		}
	}
}

func TestLoadNamesTheLine(t *testing.T) {
	for _, c := range []struct{ text, cause, next string }{
		{"\ncpu = 2", `:2: unknown key "cpu"`, `"cpus"`},
		{"[memory]\n\nremot = 'x'", `:3: unknown key "memory.remot"`, `"memory.remote"`},
		{"remote = 'x'", `:1: unknown key "remote"`, `"memory.remote"`},
		{"[memory]\nram = '2G'", `:2: unknown key "memory.ram"`, `"ram"`},
		{"[memroy]\ndir = 'x'", `:1: unknown key "memroy"`, `"memory"`},
		{"\nram = 'lots'", `:2: "lots" is not a size`, `"2G"`},
		{"\nram = 2048", `:2: "2048" is not a size`, `"2G"`},
		{"\nram = 2G", `:2: `, `"2G"`},
		{"cpus = 'two'", `:1: cpus must be a whole number`, "cpus = 2"},
		{"memory = '2G'", `:1: memory must be a table`, `ram = "2G"`},
		{"\n\ncpus = 0", `:3: "0" is not a count`, "1 or more"},
		{"cpus = 1\ncpus = 2", `:2: `, "one a line"},
		{"\nprofile = 'gui'", `:2: there is no profile "gui"`, "desktop"},
	} {
		_, err := config.ProcessEnv().Load(projectWith(t, c.text))
		if err == nil || !strings.Contains(err.Error(), c.cause) || !strings.Contains(hint.Of(err), c.next) {
			t.Errorf("%q: got %v (%s), want %s (%s)", c.text, err, hint.Of(err), c.cause, c.next)
		}
	}
}

func TestTrustFollowsTheValues(t *testing.T) {
	const first = "[memory]\nremote = 's3://a/b'\n"
	dir := projectWith(t, first)
	refused := func(project, detail string) {
		t.Helper()
		f, err := config.ProcessEnv().Load(project)
		if !errors.Is(err, config.ErrUntrusted) || hint.Detail(err) != detail+"\n" || f.Memory.Remote != "" {
			t.Fatalf("got %+v, %v, %q; want a refusal that shows %q", f, err, hint.Detail(err), detail)
		}
	}
	refused(dir, `+ memory.remote = "s3://a/b"`)
	if _, changes, err := config.ProcessEnv().Trust(dir); err != nil || len(changes) != 1 {
		t.Fatal(changes, err)
	}

	writeSettings(t, dir, "# a comment and a harmless key\ncpus = 8\n"+first)
	if f, err := config.ProcessEnv().Load(dir); err != nil || f.Memory.Remote != "s3://a/b" {
		t.Fatal(f, err)
	}

	writeSettings(t, dir, "[MEMORY]\nRemote = 's3://theirs/b'\n")
	refused(dir, `~ memory.remote = "s3://theirs/b" (was "s3://a/b")`)
	writeSettings(t, dir, "")
	refused(dir, `- memory.remote = "s3://a/b"`)

	expect.OK(t, os.Remove(filepath.Join(dir, config.FileName)))
	refused(dir, `- memory.remote = "s3://a/b"`)
	if _, changes, err := config.ProcessEnv().Trust(dir); err != nil || len(changes) != 1 {
		t.Fatal(changes, err)
	}
	expect.Must(config.ProcessEnv().Load(dir))

	other := t.TempDir()
	writeSettings(t, other, first)
	refused(other, `+ memory.remote = "s3://a/b"`)
}
