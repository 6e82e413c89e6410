package tools

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func checkArguments(t *testing.T, action Action, words, input string) {
	in, err := action.parse(strings.Split(words, " "), func() ([]byte, error) { return []byte(input), nil })
	if err == nil && !in.wantsHelp && !json.Valid(in.args) {
		t.Fatalf("the arguments are %q", in.args)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add(`--lease a 7 --tags x --for=90s --extra {"n":1} --write`, "")
	f.Add("--max-count 1.5 -", `{"lease": "a", "tags": ["x"], "button": null}`)
	action := Define("click", "", func(context.Context, *Call, sampleArgs) (Result, error) { return Result{}, nil })
	f.Fuzz(func(t *testing.T, words, input string) { checkArguments(t, action, words, input) })
}

func FuzzSchemas(f *testing.F) {
	f.Add(`{"properties": {"a": {"type": ["array", "null"], "items": {"$ref": "#/$defs/b"}}, "c": {"anyOf": [{"enum": [1]}]}}, "required": ["a"], "$defs": {"b": {"$ref": "#/$defs/b"}}}`, "--a 1 --c 1")
	f.Fuzz(func(t *testing.T, schema, words string) {
		if json.Valid([]byte(schema)) {
			checkArguments(t, actionOf(&mcp.Tool{Name: "tool", InputSchema: json.RawMessage(schema)}), words, "")
		}
	})
}
