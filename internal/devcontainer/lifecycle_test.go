package devcontainer

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestCommandsRunInAllThreeForms(t *testing.T) {
	for text, want := range map[string]string{
		`"false; echo \"it's\" $((1+1))"`: "it's 2\n<nil>",
		`["echo", "$HOME", "a  b", 3]`:    "$HOME a  b 3\n<nil>",
		// Each waits for the other, so they can only end if they run at once.
		`{"a": "mkfifo p; cat p", "b": ["sh", "-c", "until [ -p p ]; do :; done; echo met >p"]}`: "met\n<nil>",
		`{"bad": "exit 3", "good": "echo ran >f", "later": "until [ -s f ]; do :; done"}`:        "bad failed with status 3\nexit status 3",
	} {
		var c Command
		expect.OK(t, json.Unmarshal([]byte(text), &c))
		sh := exec.Command("sh", "-ec", c.script(func(s string) string { return s }))
		sh.Dir = t.TempDir()
		out, err := sh.CombinedOutput()
		expect.Equal(t, string(out)+fmt.Sprint(err), want)
	}
}

func TestTheImagesCommandsComeBeforeTheFiles(t *testing.T) {
	c := load(t, expect.Files{"tools/setup.sh": "", "src/main.go": "", usual: `{"image": "a", "initializeCommand": "never", "postAttachCommand": "attach",
		"postCreateCommand": "sh ./tools/setup.sh src", "onCreateCommand": ["on"], "updateContentCommand": {"a": "update"}, "postStartCommand": ""}`})
	label := expect.Must(ParseLabel(`[{"id": "r.test/docker-in-docker:2", "entrypoint": "dockerd"}, {"entrypoint": "init", "postCreateCommand": "ls ${containerWorkspaceFolder}"}]`))
	l := c.Lifecycle(Image{User: "root", Metadata: label})
	var titles []string
	for _, steps := range [][]Step{l.Install[1:], l.Start, l.Attach} {
		for _, step := range steps {
			titles = append(titles, step.Title)
			expect.Equal(t, step.AsRoot, true)
		}
	}
	expect.Equal(t, titles, []string{
		"onCreateCommand: on", "updateContentCommand: update", "postCreateCommand: ls /workspace", "postCreateCommand: sh ./tools/setup.sh src",
		"entrypoint init", "postAttachCommand: attach",
	})
	expect.Equal(t, c.InstallInputs(), []string{"/.devcontainer", "/tools/setup.sh"})
}
