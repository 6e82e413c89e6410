package config

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

func trustedSpecs(t *testing.T, project string) []spec.Tool {
	t.Helper()
	f, _, err := ProcessEnv().Trust(project)
	expect.OK(t, err)
	t.Cleanup(func() { removeCopy(expect.Must(ProcessEnv().copiesDir())) })
	return expect.Must(f.ToolSpecs())
}

func TestTrustCoversTheFilesThatAToolRuns(t *testing.T) {
	t.Setenv("SANDBOX_HOME", t.TempDir())
	project := expect.Files{
		FileName:   "[tools.x]\ncommand = ['python3', 'bin/x.py', 'lib', 'later', '${SANDBOX_PROJECT}/data']\nfiles = ['lib']\n",
		"bin/x.py": "old", "lib/a.py": "a", "data": "1",
	}.Write(t, t.TempDir())
	tool := trustedSpecs(t, project)[0]
	expect.Equal(t, tool.Command, []string{"python3", tool.Copy + "/bin/x.py", "lib", "later", "${SANDBOX_PROJECT}/data"})
	expect.Equal(t, tool.Dir, tool.Copy)
	for _, dir := range []string{tool.Copy, tool.Copy + "/lib"} {
		expect.Equal(t, expect.Must(os.Stat(dir)).Mode().Perm(), 0o500)
	}

	expect.Files{"data": "2", "other": ""}.Write(t, project)
	loaded := expect.Must(ProcessEnv().Load(project))
	for _, name := range []string{"bin/x.py", "lib/planted.py", "later"} {
		expect.Files{name: "new"}.Write(t, project)
		_, err := ProcessEnv().Load(project)
		expect.Is(t, err, ErrUntrusted)
		expect.Contains(t, hint.Detail(err), `tools.x.content."`+name+`"`)
	}
	_, err := ProcessEnv().Load(project)
	expect.Contains(t, hint.Detail(err), `~ tools.x.content."bin/x.py": this file has changed`)

	// What was checked is what is copied, however much later that is.
	removeCopy(tool.Copy)
	expect.Equal(t, expect.Must(filepath.Glob(tool.Copy)), nil)
	expect.Equal(t, expect.Must(loaded.ToolSpecs())[0], tool)
	expect.Equal(t, expect.Must(os.ReadFile(tool.Command[1])), []byte("old"))

	now := trustedSpecs(t, project)[0]
	expect.Equal(t, expect.Must(os.ReadFile(now.Command[1])), []byte("new"))
	for _, dir := range []string{tool.Copy, now.Copy} {
		expect.OK(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-48*time.Hour)))
	}
	ProcessEnv().DropCopies(func() []string { return []string{now.Copy} })
	expect.Equal(t, expect.Must(filepath.Glob(filepath.Dir(now.Copy)+"/*")), []string{now.Copy})
}

func TestALinkIntoTheProjectIsCopiedToo(t *testing.T) {
	t.Setenv("SANDBOX_HOME", t.TempDir())
	dir := expect.Files{"app/" + FileName: "tools.x.command = ['../bin/x']", "app/x": "text", "bin/x": "-> ../app/x"}.Write(t, t.TempDir())
	tool := trustedSpecs(t, dir+"/app")[0]
	expect.Equal(t, tool.Command, []string{tool.Copy + "/x"})
}

func TestAToolsKeysBecomeItsSpec(t *testing.T) {
	t.Setenv("SANDBOX_HOME", t.TempDir())
	project := expect.Files{FileName: `
		[tools.a]
		url = "https://a.test"
		secrets = ["KEY"]
		actions = ["get", "post"]
		ask_for = ["post"]
		ask_timeout = "1h"
		timeout = "9s"
		max_output = "2K"
		rate = "5/h"
		[tools.b]
		url = "https://b.test"
		secrets = ["KEY"]
		headers = { X-Key = "${KEY}" }
		ask = true`}.Write(t, t.TempDir())
	_, err := ProcessEnv().Load(project)
	expect.Contains(t, hint.Detail(err), "+ tools.b.ask = true\n")
	specs := trustedSpecs(t, project)
	expect.Equal(t, specs[0].Rules, spec.ToolRules{
		Only: []string{"get", "post"}, Ask: []string{"post"}, Secrets: []string{"KEY"},
		Timeout: 9 * time.Second, AskTimeout: time.Hour, MaxOutput: 2048, Calls: 5, Per: time.Hour,
	})
	expect.Equal(t, specs[0].Headers, map[string]string{"Authorization": "Bearer ${KEY}"})
	expect.Equal(t, specs[1].Headers, map[string]string{"X-Key": "${KEY}"})
	expect.Equal(t, specs[1].Rules.Ask, []string{"*"})
}

func TestAMistakeInAToolHasItsLineAndItsCure(t *testing.T) {
	const command, url = "[tools.x]\ncommand = ['true']\n", "[tools.x]\nurl = 'https://a.test'\n"
	project := t.TempDir()
	expect.OK(t, syscall.Mkfifo(project+"/pipe", 0o600))
	expect.Files{"huge": ""}.Write(t, project)
	expect.OK(t, os.Truncate(project+"/huge", int64(spec.TiB)))
	for text, want := range map[string]string{
		"\n[tools.x]\nask = true":             ":2: [tools.x]: a tool has either a command or a url",
		"[tools.secret]\ncommand = ['true']":  ":1: [tools.secret]: secret is built in",
		"[tools.-X]\ncommand = ['true']":      "cannot name a tool",
		"[tools.x]\ncommand = 'true'":         ":2: tools.x.command must be a list",
		"[tools.x]\ncommand = ['./gone']":     ":2: [tools.x]: the project has no file gone",
		"[tools.x]\ncommand = ['./pipe']":     "the project has no file pipe",
		"[tools.x]\ncommand = ['sh', 'huge']": "over the limit",
		"[tools.x]\nurl = 'a.test'":           "not a plain http or https URL",
		command + "asks = true":               `the nearest known key is "tools.x.ask"`,
		command + "ask = 'yes'":               ":3: tools.x.ask must be true or false",
		command + "actions = []":              ":3: [tools.x]: actions is empty",
		command + "ask_for = ['[']":           "is not a pattern",
		command + "timeout = '5'":             `write it as in timeout = "90s"`,
		command + "rate = '5'":                "is not a rate",
		command + "max_output = '1G'":         "at most 16M",
		command + "files = ['..']":            "is not in the project",
		command + "env = { A = '${KEY}' }":    `add secrets = ["KEY"]`,
		command + "secrets = ['PATH']":        "cannot name a secret",
		url + "ask_for = ['POST']":            `has no action "POST"`,
		url + "secrets = ['A', 'B']":          "no header has the secret A",
		url + "headers = { 'a b' = 'c' }":     "cannot be sent as a header",
	} {
		expect.Files{FileName: text}.Write(t, project)
		_, err := ProcessEnv().read(project)
		if err == nil || hint.Of(err) == "" {
			t.Fatalf("%s: got %v, with no hint", text, err)
		}
		expect.Contains(t, err.Error()+"\n"+hint.Of(err), want)
	}
}
