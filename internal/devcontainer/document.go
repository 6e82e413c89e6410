package devcontainer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/sandbox/sandbox/internal/hint"
)

// The keys of devcontainer.json.
var (
	// hostPathKeys can name the project's files.
	hostPathKeys = []string{"image", "build", "dockerFile", "context", "dockerComposeFile", "service", "workspaceFolder", "workspaceMount"}
	otherKeys    = []string{
		"runServices", "features", "overrideFeatureInstallOrder", "forwardPorts", "appPort", "hostRequirements",
		"containerEnv", "remoteEnv", "containerUser", "remoteUser", "userEnvProbe",
		"onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand", "postAttachCommand",
	}
	// needlessKeys are for an editor, or ask for what a VM has anyway.
	needlessKeys = []string{
		"$schema", "name", "customizations", "extensions", "settings", "portsAttributes", "otherPortsAttributes", "waitFor", "shutdownAction",
		"privileged", "capAdd", "securityOpt", "init", "overrideCommand", "updateRemoteUserUID",
	}
)

// whyUnsupported returns "" for a key that the format lacks.
func whyUnsupported(key string) string {
	return map[string]string{
		"initializeCommand": "nothing runs on the host",
		"mounts":            "to share a folder, name it under `volumes` in sandbox.toml",
		"runArgs":           "a sandbox is not started by docker",
		"secrets":           "name them under `secrets` in sandbox.toml",
	}[key]
}

// document is the file's supported keys.
type document struct {
	Metadata
	Image string `json:"image"`
	Build struct {
		Dockerfile string            `json:"dockerfile"`
		Context    string            `json:"context"`
		Target     string            `json:"target"`
		Args       map[string]scalar `json:"args"`
		Options    list              `json:"options"`
		CacheFrom  list              `json:"cacheFrom"`
	} `json:"build"`
	DockerFile        string `json:"dockerFile"`
	Context           string `json:"context"`
	DockerComposeFile list   `json:"dockerComposeFile"`
	Service           string `json:"service"`
	RunServices       list   `json:"runServices"`
	WorkspaceFolder   string `json:"workspaceFolder"`
	WorkspaceMount    string `json:"workspaceMount"`

	Features                    map[string]Options `json:"features"`
	OverrideFeatureInstallOrder list               `json:"overrideFeatureInstallOrder"`
	ForwardPorts                list               `json:"forwardPorts"`
	AppPort                     list               `json:"appPort"`
	HostRequirements            struct {
		CPUs   json.Number     `json:"cpus"`
		Memory string          `json:"memory"`
		GPU    json.RawMessage `json:"gpu"`
	} `json:"hostRequirements"`
}

// scalar is text, a number or a boolean, as text.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{', '[':
		return errors.New("a value must be text, a number or a boolean")
	case '"', 'n':
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

func texts(values map[string]scalar) map[string]string {
	plain := make(map[string]string, len(values))
	for key, value := range values {
		plain[key] = string(value)
	}
	return plain
}

// list is an array of scalars, or a single one.
type list []string

func (l *list) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	if data[0] != '[' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	var items []scalar
	err := json.Unmarshal(data, &items)
	for _, item := range items {
		*l = append(*l, string(item))
	}
	return err
}

// tree is a JSON object whose variables are not yet filled in. Trust and decode both read its
// values, so a key that is given twice cannot mean one thing to each.
type tree struct {
	name   string
	values map[string]any
	lines  map[string]int
}

// maxBrackets keeps the parser, which recurses, from a file of nothing else.
const maxBrackets = 10000

// parseTree reads JSON with comments and trailing commas.
func parseTree(name string, text []byte) (tree, error) {
	t := tree{name: name, lines: map[string]int{}}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return t, fmt.Errorf("%s has more than %d objects and arrays", name, maxBrackets)
	}
	if !utf8.Valid(text) {
		return t, hint.With(fmt.Errorf("%s is not UTF-8", name), "save it as that")
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	text = append(text, '\n') // which a comment on the last line needs
	root, err := hujson.Parse(text)
	if err != nil {
		return t, fmt.Errorf("%s: %.200s", name, strings.TrimPrefix(err.Error(), "hujson: "))
	}
	object, isObject := root.Value.(*hujson.Object)
	if !isObject {
		return t, fmt.Errorf("%s is not a JSON object", name)
	}
	line, counted := 1, 0
	for _, member := range object.Members {
		line, counted = line+bytes.Count(text[counted:member.Name.StartOffset], []byte("\n")), member.Name.StartOffset
		t.lines[member.Name.Value.(hujson.Literal).String()] = line
	}
	root.Standardize()
	decoder := json.NewDecoder(bytes.NewReader(root.Pack()))
	decoder.UseNumber()
	if err := decoder.Decode(&t.values); err != nil {
		return t, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

// decode fills in these keys of doc.
func (t tree) decode(doc *document, vars *variables, keys []string) error {
	for _, key := range keys {
		value, isSet := t.values[key]
		if !isSet {
			continue
		}
		data := readable(map[string]any{key: mapStrings(value, vars.expand)})
		err := json.Unmarshal([]byte(data), doc)
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			err = fmt.Errorf("a JSON %s does not belong there", mismatch.Value) // the library's wording names Go types
		}
		if err == nil && vars.unfilled != "" {
			err = hint.With(fmt.Errorf("%.80s is a template's placeholder", vars.unfilled), "put a value in its place")
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %s: %w", t.name, t.lines[key], key, err)
		}
	}
	return nil
}

// mapStrings returns a decoded JSON value with change applied to every text but the keys.
func mapStrings(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		changed := make([]any, len(value))
		for i, item := range value {
			changed[i] = mapStrings(item, change)
		}
		return changed
	case map[string]any:
		changed := make(map[string]any, len(value))
		for key, item := range value {
			changed[key] = mapStrings(item, change)
		}
		return changed
	}
	return value
}

func isEmpty(value any) bool {
	text := readable(value)
	return text == "null" || text == "[]" || text == "{}" || text == `""`
}

// readable returns JSON with > and && as they are, since the user must be able to read a command to agree to it.
func readable[T any](value T) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // all that it is given has been decoded from JSON or YAML
	return strings.TrimSpace(text.String())
}
