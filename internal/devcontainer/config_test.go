package devcontainer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

const usual = ".devcontainer/devcontainer.json"

func hostVariable(name string) string { return map[string]string{"TOKEN": "hunter22"}[name] }

// newProject returns a folder named app with these files.
func newProject(t *testing.T, files expect.Files) string {
	t.Helper()
	return files.Write(t, filepath.Join(expect.Must(filepath.EvalSymlinks(t.TempDir())), "app"))
}

func load(t *testing.T, files expect.Files) *Config {
	t.Helper()
	c, err := Load(newProject(t, files), usual, hostVariable)
	expect.OK(t, err)
	return c
}

func TestFindPrefersTheUsualPlace(t *testing.T) {
	project := newProject(t, expect.Files{".devcontainer/b/devcontainer.json": "", ".devcontainer.json": "", usual: "", ".devcontainer/a/other.json": ""})
	expect.Equal(t, Find(project), []string{usual, ".devcontainer.json", ".devcontainer/b/devcontainer.json"})
}

func TestFilesAreReadAsEditorsSaveThem(t *testing.T) {
	const text = "// first\n{\n\"image\": \"a//b\", /* why */\n\"forwardPorts\": [3000,],\n} // last"
	var utf16 strings.Builder
	for _, r := range text {
		utf16.Write([]byte{byte(r), 0})
	}
	for _, saved := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), "\xff\xfe" + utf16.String()} {
		c := load(t, expect.Files{usual: saved})
		expect.Equal(t, fmt.Sprint(c.Image, c.Ports), "a//b[127.0.0.1:3000:3000]")
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"image\": \"a\"\n\"b\": 1}": "devcontainer.json: line 3",
		`[]`:                             "is not a JSON object",
		`{"name": "x"}`:                  "names no image",
		"{\n\"image\": 5}":               "devcontainer.json:2: image: a JSON number does not belong there",
		`{"image": "a:${templateOption:variant}"}`:            "${templateOption:variant} is a template's placeholder",
		`{"image": "a", "onCreateCommand": {"a": {"b": ""}}}`: "a command is text, an array, or an object of those",
		`{"image": "a", "containerEnv": {"A B": ""}}`:         `the variable "A B"`,
		`{"image": "a", "forwardPorts": [70000]}`:             "neither a port nor HOST:PORT",
		`{"build": {"dockerfile": "../../Dockerfile"}}`:       "outside the project",
		`{"build": {"dockerfile": "D", "context": "/etc"}}`:   "/etc is outside the project",
		`{"image": "a", "features": {"../../x": {}}}`:         "outside the project",
		`{"dockerComposeFile": "c.yml", "service": "a"}`:      "c.yml: file does not exist",
		strings.Repeat("[", 500000):                           "more than 10000 objects and arrays",
	} {
		_, err := Load(newProject(t, expect.Files{usual: text}), usual, hostVariable)
		expect.Error(t, err, want)
	}
}

func TestOnlyPlainFilesOfTheProjectAreRead(t *testing.T) {
	project := newProject(t, expect.Files{"../outside.json": `{"image": "a"}`, "x": ""})
	expect.OK(t, os.Symlink("../outside.json", project+"/link.json"))
	expect.OK(t, syscall.Mkfifo(project+"/pipe.json", 0o600))
	for name, want := range map[string]string{"link.json": "outside the project", "../outside.json": "outside the project", "pipe.json": "not a text file"} {
		_, err := Load(project, name, hostVariable)
		expect.Error(t, err, want)
	}
}

func TestABuildsPathsStartAtTheFile(t *testing.T) {
	c := load(t, expect.Files{usual: `{"build": {"dockerfile": "Dockerfile", "context": "${localWorkspaceFolder}", "target": "dev", "args": {"N": 1, "D": "${localEnv:NONE:a:b}"}}}`})
	expect.Equal(t, c.Dockerfile, spec.Dockerfile{Path: ".devcontainer/Dockerfile", Context: ".", Target: "dev", Args: map[string]string{"N": "1", "D": "a:b"}})
	c = load(t, expect.Files{usual: `{"dockerFile": "../ci/Dockerfile"}`})
	expect.Equal(t, c.Dockerfile.Path+" "+c.Dockerfile.Context, "ci/Dockerfile ci")
}

func TestTrustNamesTheHostsVariablesWithoutTheirValues(t *testing.T) {
	// The escape hides nothing, and of a key that is given twice only the last counts.
	c := load(t, expect.Files{usual: `{"image": "a", "name": "${localEnv:UNUSED}", "postStartCommand": "login ${env:TOKEN}", "remoteEnv": {"FIRST": "${env:TOKEN}"}, "remoteEnv": {"T": "${local\u0045nv:TOKEN}"}}`})
	expect.Equal(t, c.Guarded, map[string]string{"image": `"a"`, "remoteEnv": `{"T":"${localEnv:TOKEN}"}`, "postStartCommand": `"login ${env:TOKEN}"`, "variables_of_the_host": `["TOKEN"]`})
	expect.Equal(t, c.Lifecycle(Image{}).Start[0].Title, "postStartCommand: login ${localEnv:TOKEN}")
	expect.Equal(t, c.Variables(Image{}), []spec.Variable{{Name: "T", Value: "hunter22"}})
}

func TestVariablesLieOverTheImages(t *testing.T) {
	c := load(t, expect.Files{usual: `{"image": "a", "workspaceFolder": "/workspaces/app/web",
		"containerEnv": {"A": "own", "GONE": "x", "DIR": "${containerWorkspaceFolder} ${containerWorkspaceFolderBasename} ${localWorkspaceFolder} ${other}"},
		"remoteEnv": {"GONE": null, "PATH": "${containerEnv:PATH}:${containerEnv:HOME}/bin", "B": "${containerEnv:A} ${containerEnv:OF_IMAGE} ${containerEnv:NONE:else}"}}`})
	label := expect.Must(ParseLabel(`[{"id": "feature", "containerEnv": {"F": "in ENV"}}, {"containerEnv": {"A": "label", "STOLEN": "${localEnv:TOKEN}"}}]`))
	expect.Equal(t, fmt.Sprint(c.Variables(Image{Env: []string{"OF_IMAGE=image"}, Metadata: label})),
		"[A=own B=own image else DIR=/workspace/web web /workspace ${other} PATH=$PATH:/home/agent/bin STOLEN=]")
}

func TestWhatHasNoEffectIsNamed(t *testing.T) {
	c := load(t, expect.Files{usual: `{"image": "a", "initializeCommand": "id", "mounts": ["x"], "runArgs": [], "typo": 1, "customizations": {"a": 1}, "privileged": true,
		"hostRequirements": {"gpu": true, "cpus": 4.0, "memory": "8gb"}, "forwardPorts": ["db:5432", "localhost:80"], "appPort": ["8000:8010", "53/udp"],
		"features": {"git": "latest", "https://example.test/f.tgz": {}, "r.test/x/docker-in-docker:2": {}, "r.test/x/off": false}}`})
	var named []string
	for _, text := range c.Unsupported {
		what, _, _ := strings.Cut(text, ": ")
		named = append(named, what)
	}
	expect.Equal(t, strings.Join(named, ", "), "initializeCommand, mounts, typo, hostRequirements.gpu, forwardPorts, appPort, the Feature git, the Feature https://example.test/f.tgz")
	expect.Equal(t, fmt.Sprint(c.Ports, c.NeedsDocker, len(c.Features), c.CPUs, c.RAM), "[127.0.0.1:0:80 127.0.0.1:8000:8010] true 0 4 8G")
}

func TestUsersComeFromTheFileThenTheLabelThenTheImage(t *testing.T) {
	label := expect.Must(ParseLabel(`{"remoteUser": "node"}`))
	expect.Equal(t, Users{}.Over(nil, ""), Users{"root", "root"})
	expect.Equal(t, Users{}.Over(nil, "app:staff"), Users{"app", "app"})
	expect.Equal(t, Users{Container: "c"}.Over(label, "app"), Users{"c", "node"})
	expect.Equal(t, Users{Remote: "r"}.Over(label, "app"), Users{"app", "r"})
}

func FuzzLoad(f *testing.F) {
	f.Add(`{"image": "a", /**/ "features": {"r.test/a:1": "2", "./f": {"a": 1}}, "appPort": 1, "postCreateCommand": {"a": ["${env:A:b}"]}, "remoteEnv": {"A": "${containerEnv:B}"}}`, `{"dependsOn": {"./f": {}}}`)
	f.Add(`{"build": {"dockerfile": "D", "args": {"a": null}}, "workspaceMount": "source=${localWorkspaceFolder},target=/a", "workspaceFolder": "/a/b"}`, "")
	f.Add(`{"dockerComposeFile": ["f/devcontainer-feature.json"], "service": "app", "forwardPorts": ["db:1"]}`, composeFile)
	project := expect.Files{".devcontainer/f/x": "", ".devcontainer/app.env": "A=b"}.Write(f, expect.Must(filepath.EvalSymlinks(f.TempDir())))
	f.Fuzz(func(t *testing.T, text, other string) {
		expect.Files{".devcontainer/f/" + manifestName: other}.Write(t, project)
		c := &Config{Path: usual, project: project, Guarded: map[string]string{}}
		if c.parse([]byte(text), hostVariable) != nil {
			return
		}
		label, _ := ParseLabel(other)
		image := Image{Metadata: label}
		used := fmt.Sprint(c.Image, c.Dockerfile, c.Features, c.Variables(image), c.Lifecycle(image), c.InstallInputs(), c.Summary())
		if strings.Contains(used, "hunter22") && !strings.Contains(text+other, "hunter") && !strings.Contains(c.Guarded["variables_of_the_host"], `"TOKEN"`) {
			t.Errorf("trust does not show the host's variable in %s", used)
		}
		if d := c.Dockerfile; (c.Image == "") == (d.Path == "") || d.Path != "" && (!filepath.IsLocal(d.Path) || !filepath.IsLocal(d.Context)) {
			t.Errorf("the image is %q, and the build %+v", c.Image, d)
		}
	})
}
