package harness

import (
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
)

func TestAMissingPythonIsExplained(t *testing.T) {
	_, err := builtInPreset(t, "aider").Disk(t.Context(), config.Env{Vars: []string{"HOME=" + t.TempDir()}}, nil)
	expect.Error(t, err, "aider needs Python 3.12 or 3.11 or 3.10")
	expect.Is(t, err, fs.ErrNotExist)
	expect.Equal(t, hint.Of(err), "run `uv python install 3.12`")
}

func TestAPythonHarnessHasItsOwnPackagesAndNoneOfTheProject(t *testing.T) {
	facts, err := exec.Command("python3", "-c", "import sys; print(sys.base_prefix, '%d.%d' % sys.version_info[:2])").Output()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("python3 is not on PATH")
	}
	python, release, _ := strings.Cut(strings.TrimSpace(string(facts)), " ")
	packages := "lib/python" + release + "/site-packages/"
	dir := expect.Files{
		packages + "mine/__main__.py": "import json, subprocess, sys; print(json.dumps(sys.argv[1:]), flush=True); subprocess.run([sys.executable, '-m', 'linter'])",
		packages + "linter.py":        "print('linted')",
		"command":                     "-> " + launcherFile, "project/json.py": "raise SystemExit(3)",
	}.Write(t, t.TempDir())
	expect.OK(t, Preset{Program: "mine", Prelude: "print('first')"}.makeEnvironment(dir, dir, python))
	cmd := exec.Command(dir+"/command", "--message=a b", "-c")
	cmd.Dir, cmd.Env = dir+"/project", append(os.Environ(), "PYTHONPATH=.")
	expect.Equal(t, string(expect.Must(cmd.Output())), "first\n[\"--message=a b\", \"-c\"]\nlinted\n")
}

func TestSettingsMayBeYAMLOrHaveComments(t *testing.T) {
	home := expect.Files{
		".aider.conf.yml":        "model: mine\nopenai-api-key: stays\n",
		".copilot/settings.json": "// Mine\n{\"model\": \"mine\", \"hooks\": \"stays\",} // end",
	}.Write(t, t.TempDir())
	for _, name := range []string{"aider", "copilot"} {
		preset := builtInPreset(t, name)
		text := string(expect.Must(preset.Setup(home, false)).Files[preset.Settings[0].Path])
		expect.Contains(t, text, "mine")
		expect.Equal(t, strings.Contains(text, "stays"), false)
	}
}
