package detect_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/toolchain"
	"github.com/sandbox/sandbox/internal/toolchain/detect"
)

// read runs on a host that has no toolchain but, maybe, /usr/local/go.
func read(t *testing.T, files expect.Files) detect.Plan {
	t.Helper()
	return detect.Read(config.Env{Vars: []string{"HOME=" + t.TempDir()}}, files.Write(t, t.TempDir()), slices.Collect(maps.Keys(files)))
}

func TestAProjectsFilesGiveItsToolchainsAndInstall(t *testing.T) {
	const goInstall = "go mod download; go list -e -export -deps -test ./... >/dev/null"
	const cargoInstall, venv = "cargo fetch; cargo test --no-run || true", "uv venv --seed --allow-existing; "
	for _, c := range []struct {
		files               expect.Files
		toolchains, install string
	}{
		{expect.Files{"README.md": ""}, "", ""},
		{expect.Files{"go.mod": "module m\ngo 1.98\ntoolchain go1.99.2\nlater directive\n"}, "c go@1.99.2", goInstall},
		{expect.Files{"go.mod": "module m\ngo 1.21\n", ".tool-versions": "golang 1.22.3 # ours\n"}, "c go@1.22.3", goInstall},
		{expect.Files{"go.mod": "module m\ngo 1.21\n", ".tool-versions": "# ours\rgolang 1.22.3\r"}, "c go@1.22.3", goInstall},
		{expect.Files{"Cargo.toml": "[package]\nrust-version.workspace = true"}, "c rust@stable", cargoInstall},
		{expect.Files{"Cargo.toml": "[package]", "rust-toolchain": "nightly-2026-01-02\n"}, "c rust@nightly-2026-01-02", cargoInstall},
		{expect.Files{"Cargo.toml": "[package]", "rust-toolchain.toml": "[toolchain]\nchannel = '1.90'"}, "c rust@1.90", cargoInstall},
		{expect.Files{"package.json": `{"engines": {"node": "^18.17 || ^20.3"}}`, "package-lock.json": "{}"}, "node@20", "npm ci"},
		{expect.Files{"package.json": `{"engines": {"node": "22.1.0"}}`, "package-lock.json": `{"node-gyp": 1}`}, "c node@22.1.0", "npm ci"},
		{expect.Files{"package.json": `{"engines": ["node"]}`, ".nvmrc": "lts/Jod\r\n"}, "c node@22", "npm install --no-package-lock"},
		{expect.Files{"package.json": "{}", "pnpm-lock.yaml": "lockfileVersion: '6.0'", ".node-version": "v20.1.0"}, "node@20.1.0 pnpm@8", "pnpm install --frozen-lockfile"},
		{expect.Files{"package.json": `{"packageManager": "yarn@4.5.0+sha224.ab"}`, "yarn.lock": "#"}, "node@24 yarn@4.5.0", "yarn install --immutable"},
		{expect.Files{"package.json": "{}", "yarn.lock": "#", "mise.toml": "[tools]\nnode = [{version = '22'}]"}, "node@22 yarn@1", "yarn install --frozen-lockfile"},
		{expect.Files{"web/package.json": "{}", "web/package-lock.json": "{}", "docs/package.json": "{}", "a b/package.json": "{}"}, "node@24", "cd web; npm ci"},
		{
			expect.Files{"pyproject.toml": "[project]\nrequires-python = '>=3.9,<3.12'\n[dependency-groups]\ndev = []\ntests = [{include-group = 'dev'}]", "uv.lock": ""},
			"c uv python@3.11", "uv sync --frozen --group tests",
		},
		{expect.Files{"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.14'"}, "c python@3.14 poetry", "poetry install --no-interaction"},
		{
			expect.Files{"pyproject.toml": "[project.optional-dependencies]\ntest = []\n[tool.pytest]", ".python-version": "3.12\n"},
			"c uv python@3.12", venv + "uv pip install -e '.[test]' pytest",
		},
		{expect.Files{"requirements.txt": "", "requirements-dev.txt": ""}, "c uv python@3.13", venv + "uv pip install -r requirements.txt -r requirements-dev.txt"},
		{
			expect.Files{"pom.xml": `<?xml version="1.0" encoding="ISO-8859-1"?><project><properties><maven.compiler.release>23</maven.compiler.release></properties></project>`},
			"java@25 maven", "mvn --batch-mode --no-transfer-progress test -DskipTests -Dmaven.compiler.failOnError=false",
		},
	} {
		plan := read(t, c.files)
		expect.Equal(t, strings.Join(plan.Toolchains, " "), c.toolchains)
		expect.Equal(t, strings.Join(plan.Install, "; "), c.install)
		expect.Equal(t, plan.PassedOver, nil)
	}
}

func TestWhatIsPassedOverIsNamed(t *testing.T) {
	plan := read(t, expect.Files{
		"package.json": "{", ".nvmrc": "22", ".tool-versions": "nodejs 20\nruby 3.3\njava temurin-17.0.2+8\npython $(reboot)", "Gemfile": "",
	})
	expect.Equal(t, plan.Toolchains, []string{"c", "node@22", "python@3.13", "java@21"})
	for _, want := range []string{"package.json: unexpected end", "node 20, since another file says 22", `"ruby" is no toolchain`, "there is no java@17", `"$(reboot)" is not a version`, "Gemfile: "} {
		expect.Contains(t, strings.Join(plan.PassedOver, "\n"), want)
	}
}

func TestManifestsAreReadAsEditorsSaveThem(t *testing.T) {
	const manifest = "{\r\n\"engines\": {\"node\": \"18.x\"}}\r\n"
	wide := expect.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(manifest))
	for _, text := range []string{"\ufeff" + manifest, wide} {
		expect.Equal(t, read(t, expect.Files{"package.json": text}).Toolchains, []string{"c", "node@18"})
	}
}

// Whatever a file holds, the plan names only toolchains that can be had, and its commands take nothing from the file.
func FuzzRead(f *testing.F) {
	names := []string{
		"go.mod", "Cargo.toml", "rust-toolchain", "package.json", "pnpm-lock.yaml", ".nvmrc", "pyproject.toml", "pom.xml", ".tool-versions", "mise.toml",
	}
	for _, seed := range []string{
		"go 1.25rc1\ntoolchain default", "node 22\njava -", "[tools]\ngo = []", "lockfileVersion:", `{"packageManager": "pnpm@$(x)", "engines": {"node": ">99 <1"}}`,
		"[project]\nrequires-python = '==3.*'\n[project.optional-dependencies]\n'$(x)' = []", "<project><properties><java.version>99</java.version></properties></project>",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		files := expect.Files{}
		for _, name := range names {
			files[name] = text
		}
		plan := read(t, files)
		_, err := toolchain.Resolve(config.Env{}, "", plan.Toolchains, nil)
		expect.OK(t, err)
		expect.Equal(t, strings.ContainsAny(strings.Join(plan.Install, " "), "$`\n"), false)
	})
}
