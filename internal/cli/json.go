package cli

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/ui"
)

// jsonOutput is what --json prints once the command has ended. It is one document, whatever the outcome.
type jsonOutput struct {
	isOn bool
	// command is the result of exec and run so far.
	command commandInfo

	mu       sync.Mutex
	result   json.RawMessage
	failures []failureInfo
}

// failureInfo is an error as scripts see it.
type failureInfo struct {
	Code    errcode.Code `json:"code"`
	Message string       `json:"message"`
	Detail  string       `json:"detail,omitempty"`
	Hint    string       `json:"hint,omitempty"`
}

// jsonFlag adds --json, which every command has that reports or changes something.
func (a *app) jsonFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json.isOn, "json", false, "print JSON")
	return cmd
}

// asJSON makes result the command's output, and reports whether --json was given.
func asJSON[T any](a *app, result T) bool {
	if a.json.isOn {
		a.json.result = marshal(result)
	}
	return a.json.isOn
}

// marshal is for types that always encode.
func marshal[T any](v T) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return text.Bytes()
}

// fail prints an error, and notes it for --json.
func (a *app) fail(err error) {
	a.ui.Error(err)
	a.json.note(err)
}

func (j *jsonOutput) note(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.failures = append(j.failures, failureInfo{errcode.Of(err), err.Error(), hint.Detail(err), hint.Of(err)})
}

// print writes the result. After a failure that is an object with an "error", beside the
// members of any result that is an object, or with a result that is a list as "results".
func (j *jsonOutput) print(u *ui.UI) error {
	if !j.isOn || j.result == nil && len(j.failures) == 0 {
		return nil
	}
	if len(j.failures) == 0 {
		return ui.JSON(u, j.result)
	}
	members := map[string]json.RawMessage{}
	if j.result != nil && json.Unmarshal(j.result, &members) != nil {
		members["results"] = j.result
	}
	if members["error"] = marshal(j.failures[0]); len(j.failures) > 1 {
		members["errors"] = marshal(j.failures)
	}
	// One line, so that it can also end the lines of a log.
	_, err := u.Out.Write(marshal(members))
	return err
}

// asksForJSON finds --json among arguments that could not be parsed.
func asksForJSON(args []string) bool {
	at, dash := slices.Index(args, "--json"), slices.Index(args, "--")
	return at >= 0 && (dash < 0 || at < dash)
}

// listOf is [] in the output of --json, and never null.
func listOf[T any](items []T) []T { return append([]T{}, items...) }

// sandboxInfo is the JSON of a command that has nothing to say but which sandbox it has acted on.
type sandboxInfo struct {
	Sandbox string `json:"sandbox"`
}
