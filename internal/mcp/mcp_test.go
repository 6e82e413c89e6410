package mcp

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/ui"
)

// session is a client of a server whose sandbox never gets as far as a VM.
type session struct {
	*sdk.ClientSession
	t   *testing.T
	log string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, home string, timeout time.Duration) session {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	life, end := context.WithCancel(t.Context())
	env := config.Env{Vars: []string{"SANDBOX_HOME=" + home, "SANDBOX_CACHE=" + t.TempDir()}, WorkDir: "/"}
	s, err := newServer(life, Options{Env: env, Name: "box", UI: ui.New(log, log, log)})
	check(t, err)
	s.box.timeout = timeout
	ours, theirs := sdk.NewInMemoryTransports()
	_, err = s.sdk.Connect(life, theirs, nil)
	check(t, err)
	client, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(life, ours, nil)
	check(t, err)
	t.Cleanup(func() {
		end()
		s.working.Wait()
		_, _ = client.Close(), log.Close()
	})
	return session{client, t, log.Name()}
}

// refusal returns the text of a call that must fail.
func (s session) refusal(tool, arguments string) string {
	s.t.Helper()
	result, err := s.CallTool(s.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	check(s.t, err)
	text := result.Content[0].(*sdk.TextContent).Text
	if !result.IsError {
		s.t.Errorf("%s %s succeeded: %s", tool, arguments, text)
	}
	return text
}

func TestASlowStartOutlastsItsCalls(t *testing.T) {
	home := t.TempDir()
	check(t, os.Mkdir(filepath.Join(home, "sandboxes"), 0o700))
	lock, err := flock.Try(filepath.Join(home, "sandboxes", ".lock-box"), flock.Exclusive)
	check(t, err)
	s := connect(t, home, 10*time.Millisecond)
	until := func(want string) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; {
			text := s.refusal("run", `{"command":"true"}`)
			if strings.Contains(text, want) {
				return
			}
			if !strings.Contains(text, "still starting") || time.Now().After(deadline) {
				t.Fatalf("got %q, want %q", text, want)
			}
		}
	}
	until("still starting (Waiting for another command on box)")
	check(t, lock.Close())
	until(`there is no sandbox named "box"`)
}

func TestOnlyTheLogHasHostPaths(t *testing.T) {
	home := filepath.Join(t.TempDir(), "not a folder")
	check(t, os.WriteFile(home, nil, 0o600))
	s := connect(t, home, time.Minute)
	if got, want := s.refusal("read_file", `{"path":"x"}`), "error: mkdir <host>: not a directory"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if log, _ := os.ReadFile(s.log); !strings.Contains(string(log), home) {
		t.Errorf("the log has %q", log)
	}
}

func TestBadArgumentsStartNothing(t *testing.T) {
	s := connect(t, t.TempDir(), time.Minute)
	for _, c := range [][3]string{
		{"run", `null`, `missing properties: ["command"]`},
		{"run", `{"command":" ","cwd":null}`, "the command is empty"},
		{"run", `{"command":"a\u0000"}`, "NUL"},
		{"run", `{"command":"a","timeout_seconds":601}`, "set background"},
		{"run", `{"command":"a","timeout_seconds":9999999999999,"background":true}`, "cannot be"},
		{"run", `{"command":"` + strings.Repeat("a", maxCommand+1) + `"}`, "as stdin"},
		{"job_output", `{"job":1,"wait_seconds":-1}`, "from 0 to 600"},
		{"read_file", `{"path":"a","offset":-5}`, "run tail"},
		{"read_file", `{"path":""}`, "cannot be empty"},
		{"write_file", `{"path":"a","content":null}`, `missing properties: ["content"]`},
		{"write_file", `{"path":"a","content":"?","encoding":"base64"}`, "illegal base64"},
		{"write_file", `{"path":"a","content":"","encoding":"hex"}`, "enum"},
		{"desktop_key", `{"keys":"ctlr+l"}`, "did you mean ctrl"},
		{"snapshot_save", `{"tag":"a/b"}`, "cannot name a snapshot"},
	} {
		if got := s.refusal(c[0], c[1]); !strings.Contains(got, c[2]) {
			t.Errorf("%s %.80s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

// Several models' APIs refuse a whole request for one schema that is not this plain.
func TestSchemasArePlain(t *testing.T) {
	for tool, err := range connect(t, t.TempDir(), time.Minute).Tools(t.Context(), nil) {
		check(t, err)
		var schema struct {
			Properties map[string]struct{ Type, Description string }
		}
		text, _ := json.Marshal(tool.InputSchema)
		if err := json.Unmarshal(text, &schema); err != nil || schema.Properties == nil {
			t.Errorf("%s: %v in %s", tool.Name, err, text)
		}
		for name, property := range schema.Properties {
			if property.Type == "" || property.Description == "" {
				t.Errorf("%s: %s lacks a type or a description", tool.Name, name)
			}
		}
	}
}
