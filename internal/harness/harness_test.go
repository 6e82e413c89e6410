package harness

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestOnlyNamedSettingsLeaveTheHost(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	home := expect.Files{
		".codex/config.toml":   "\ufeffmodel = 'mine'\r\n[mcp_servers.mail]\r\ntoken = 'stays'\r\n",
		".codex/auth.json":     `{"OPENAI_API_KEY": "stays"}`,
		".codex/prompts":       "-> ../dotfiles",
		"dotfiles/a/review.md": "review", "dotfiles/.env": "stays", "dotfiles/.git/config": "stays", "dotfiles/gone": "-> nowhere",
	}.Write(t, t.TempDir())
	f := expect.Must(expect.Must(Load(config.ProcessEnv(), "codex")).Setup(home, false))
	expect.Equal(t, slices.Sorted(maps.Keys(f.Files)), []string{".codex/AGENTS.md", ".codex/auth.json", ".codex/config.toml", ".codex/prompts/a/review.md"})
	expect.Contains(t, string(f.Files[".codex/AGENTS.md"]), "`tools --help`")
	expect.Contains(t, string(f.Files[".codex/config.toml"]), "model = 'mine'")
	expect.Contains(t, string(f.Files[".codex/auth.json"]), gateway.Placeholder("OPENAI_API_KEY"))
	for name, text := range f.Files {
		if strings.Contains(string(text), "stays") || strings.Contains(string(text), "/memory") {
			t.Errorf("%s is %s", name, text)
		}
	}

	placeholder := gateway.Placeholder("ANTHROPIC_API_KEY")
	f = expect.Must(expect.Must(Load(config.ProcessEnv(), "claude")).Setup(home, true))
	expect.Contains(t, string(f.Files[".claude.json"]), `"`+placeholder[len(placeholder)-20:]+`"`)

	expect.Files{".claude/settings.json": "{", ".codex/prompts/big": strings.Repeat("x", 2<<20)}.Write(t, home)
	for name, want := range map[string]string{"claude": "settings.json: unexpected end", "codex": "over 1M"} {
		_, err := expect.Must(Load(config.ProcessEnv(), name)).Setup(home, false)
		expect.Error(t, err, want)
	}
}

func TestOnlyASandboxWithAMemoryIsToldOfOne(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	for _, name := range []string{"claude", "codex"} {
		preset := expect.Must(Load(config.ProcessEnv(), name))
		without, with := expect.Must(preset.Setup(t.TempDir(), false)), expect.Must(preset.Setup(t.TempDir(), true))
		expect.Equal(t, len(without.SystemFiles), 0)
		for _, text := range without.Files {
			if strings.Contains(string(text), wire.Memory) {
				t.Errorf("%s has %s", name, text)
			}
		}
		expect.Equal(t, len(with.SystemFiles), 1)
		for _, text := range with.SystemFiles {
			expect.Equal(t, json.Valid([]byte(text)), true)
			expect.Contains(t, text, "sandbox memory context")
		}
	}
	settings := expect.Must(expect.Must(Load(config.ProcessEnv(), "claude")).Setup(t.TempDir(), true)).Files[".claude/settings.json"]
	expect.Contains(t, string(settings), `"autoMemoryDirectory": "`+wire.Memory+"/"+notes.AgentFolder+`/claude"`)
}

func TestAPresetsMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"command = 'a'": "", "": "command must be", "command = 'a'\nhost = []": `claude.toml:2: unknown key "host"`, "\ncommand = a": "claude.toml:2: ",
		"command = 'a'\nhosts = ['a b']": "not a host", "command = 'a'\ncopy = ['../x']": "within a home",
		"command = 'a'\nsecrets = ['A']": "need hosts", "command = 'a'\npackage = 'a'": "within the package",
		"command = 'a'\npython = ['3.12']": "with a package", "command = 'a'\nlogin.secret = 'A'": "must be CLAUDE_LOGIN or CODEX_LOGIN",
		"command = 'a'\nlogin = {secret = 'CODEX_LOGIN', requests = ['/a']}": "not a method and a path",
		"command = 'a'\n[memory_files]\n'/etc/../memory/a' = ''":             "not a path in /etc",
	} {
		t.Setenv("XDG_CONFIG_HOME", expect.Files{"sandbox/agents/claude.toml": text}.Write(t, t.TempDir()))
		_, err := Load(config.ProcessEnv(), "claude")
		expect.Error(t, err, want)
	}
	_, err := Load(config.ProcessEnv(), "../agents/claude")
	expect.Error(t, err, "there is no agent")
}
