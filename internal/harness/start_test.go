package harness

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
)

func builtInPreset(t *testing.T, name string) Preset {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	return expect.Must(Load(config.ProcessEnv(), name))
}

func TestAPromptIsOneArgumentAndNeverAFlag(t *testing.T) {
	claude := builtInPreset(t, "claude")
	expect.Equal(t, expect.Must(claude.Arguments("", false)), []string{"claude", "--dangerously-skip-permissions"})
	expect.Equal(t, expect.Must(claude.Arguments("--help {prompt} $x", true)), []string{"claude", "--dangerously-skip-permissions", "--print", "--", "--help {prompt} $x"})
	_, err := Preset{Name: "mine", Command: "mine"}.Arguments("fix it", true)
	expect.Error(t, err, "mine has no start.unattended")
}

func TestAKeyGoesIntoTheSecretOfItsKind(t *testing.T) {
	claude := builtInPreset(t, "claude")
	expect.Equal(t, claude.SecretFor("sk-ant-api03-made-up"), "ANTHROPIC_API_KEY")
	expect.Equal(t, claude.SecretFor("sk-ant-oat01-made-up\n"), "CLAUDE_CODE_OAUTH_TOKEN")
}

func TestANativeCodexComesWithItsWholePackage(t *testing.T) {
	codex := builtInPreset(t, "codex")
	dir := expect.Files{"release/bin/codex": "", "release/bin/codex-code-mode-host": "", "release/codex-package.json": "{}", "release/codex": "-> bin/codex", "alone/bin/codex": ""}.Write(t, t.TempDir())
	expect.Equal(t, codex.folderOf(dir+"/alone/bin/codex"), "")
	folder, top := codex.folderOf(dir+"/release/bin/codex"), filepath.Dir(codex.Manifest)
	files, version, err := listInstalled(folder, top)
	expect.OK(t, err)
	var names []string
	for _, file := range files {
		names = append(names, file.header.Name)
	}
	expect.Equal(t, names, []string{codex.Program, codex.Program + "-code-mode-host", top + "/codex", codex.Manifest})

	expect.OK(t, os.WriteFile(folder+"/bin/codex-code-mode-host", []byte("newer"), 0o755))
	if _, newer, _ := listInstalled(folder, top); newer == version {
		t.Error("a changed helper has the same version")
	}
}

func TestEveryBuiltInPresetCanBeChosenAndStarted(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	expect.Equal(t, slices.Sorted(slices.Values(ByPreference)), Names(config.ProcessEnv()))
	for _, name := range ByPreference {
		preset := builtInPreset(t, name)
		expect.Must(preset.Setup(t.TempDir(), true))
		for _, isUnattended := range []bool{false, true} {
			args := expect.Must(preset.Arguments("-x", isUnattended))
			if at := slices.Index(args, "-x"); at >= 0 && args[at-1] != "--" {
				t.Errorf("%s takes the prompt for a flag: %q", name, args)
			}
		}
	}
}
