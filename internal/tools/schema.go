package tools

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/ui"
)

// schema is as much of JSON Schema as a flag can express. The server checks the rest.
type schema struct {
	Type        json.RawMessage            `json:"type"` // a name, or a list of them
	Description string                     `json:"description"`
	Default     json.RawMessage            `json:"default"`
	Enum        []json.RawMessage          `json:"enum"`
	Items       json.RawMessage            `json:"items"`
	AnyOf       []json.RawMessage          `json:"anyOf"`
	Ref         string                     `json:"$ref"`
	Defs        map[string]json.RawMessage `json:"$defs"`
	Properties  map[string]json.RawMessage `json:"properties"`
	Required    []string                   `json:"required"`
	Additional  json.RawMessage            `json:"additionalProperties"`
}

// readSchema reads as much as it can. A part that it cannot read becomes a flag for any JSON.
func readSchema(data json.RawMessage) (s schema) {
	_ = json.Unmarshal(data, &s)
	return s
}

// actionOf describes an MCP tool.
func actionOf(tool *mcp.Tool) Action {
	root := readSchema(encode(tool.InputSchema))
	action := Action{
		Name: tool.Name, Summary: firstSentence(cmp.Or(tool.Description, tool.Title)), Help: tool.Description,
		Open: root.Additional != nil && string(root.Additional) != "false", anyFile: true, schema: encode(tool.InputSchema),
	}
	optional := slices.DeleteFunc(slices.Sorted(maps.Keys(root.Properties)), func(name string) bool { return slices.Contains(root.Required, name) })
	usesDefs := false
	for i, name := range slices.Concat(root.Required, optional) {
		raw := root.Properties[name]
		own := readSchema(raw)
		p, s := Param{Name: name, Required: i < len(root.Required)}, root.plain(own)
		if p.Kind = s.kind(); s.typeName() == "array" {
			if item := root.plain(readSchema(s.Items)); item.kind() != JSON {
				p.Kind, p.List, s.Enum = item.kind(), true, item.Enum
			}
		}
		if p.Help = cmp.Or(own.Description, s.Description); own.Default != nil && string(own.Default) != "null" {
			p.Help += " (default " + string(own.Default) + ")"
		}
		if p.Kind == JSON && raw != nil {
			p.Help, usesDefs = strings.TrimSpace(p.Help+" Schema: "+string(raw)), usesDefs || bytes.Contains(raw, []byte(`"$ref"`))
		}
		for _, value := range s.Enum {
			if text := string(value); text != "null" && p.Kind != JSON {
				_ = json.Unmarshal(value, &text)
				p.Choices = append(p.Choices, text)
			}
		}
		action.Params = append(action.Params, p)
	}
	if usesDefs {
		action.Help += "\n\n$defs: " + string(encode(root.Defs))
	}
	return action
}

// plain resolves a $ref, and unwraps an anyOf of one type and null.
func (s schema) plain(part schema) schema {
	others := slices.DeleteFunc(slices.Clone(part.AnyOf), func(raw json.RawMessage) bool { return readSchema(raw).typeName() == "null" })
	if len(others) == 1 {
		part = readSchema(others[0])
	}
	if name, ok := strings.CutPrefix(part.Ref, "#/$defs/"); ok {
		part = readSchema(s.Defs[name])
	}
	return part
}

func (s schema) typeName() (name string) {
	var names []string
	if json.Unmarshal(s.Type, &names) != nil {
		_ = json.Unmarshal(s.Type, &name)
	} else if names = slices.DeleteFunc(names, func(name string) bool { return name == "null" }); len(names) == 1 {
		name = names[0]
	}
	return name
}

func (s schema) kind() Kind {
	return cmp.Or(map[string]Kind{"string": Text, "integer": Integer, "number": Number, "boolean": Boolean}[s.typeName()], JSON)
}

func firstSentence(text string) string {
	const maxLength = 120
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	if text, _, _ = strings.Cut(text, ". "); len([]rune(text)) > maxLength {
		return fmt.Sprintf("%.*s...", maxLength, text)
	}
	return strings.TrimSuffix(text, ".")
}

// resultOf prints the text of an MCP result, and saves what is not text.
func resultOf(from *mcp.CallToolResult, call *Call) (result Result, _ error) {
	if from.NeedsInput() {
		return result, errors.New("the server wants to ask the user something, which it cannot do through `tools`")
	}
	var lines []string
	save := func(kind string, data []byte) {
		name := call.fileName(kind, len(result.files))
		if result.files = append(result.files, File{name, data}); name != "-" {
			lines = append(lines, fmt.Sprintf("[%s, %s: %s]", kind, ui.Bytes(int64(len(data))), name))
		}
	}
	for _, content := range from.Content {
		switch c := content.(type) {
		case *mcp.TextContent:
			lines = append(lines, c.Text)
		case *mcp.ImageContent:
			save(c.MIMEType, c.Data)
		case *mcp.AudioContent:
			save(c.MIMEType, c.Data)
		case *mcp.ResourceLink:
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("[%s: %s] %s", c.Name, c.URI, c.Description)))
		case *mcp.EmbeddedResource:
			if c.Resource != nil && c.Resource.Blob != nil {
				save(c.Resource.MIMEType, c.Resource.Blob)
			} else if c.Resource != nil {
				lines = append(lines, c.Resource.Text)
			}
		}
	}
	if len(lines) == 0 && from.StructuredContent != nil {
		lines = []string{string(encode(from.StructuredContent))}
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.TrimSuffix(line, "\n") + "\n")
	}
	if from.IsError {
		result.Notes, result.Exit = text.String(), ExitFailed
	} else {
		result.Text = text.String()
	}
	return result, nil
}

// fileName returns the path in the guest for a result's file. before is the number of earlier files.
func (c *Call) fileName(mediaType string, before int) string {
	name := c.out
	if name == "" {
		_, kind, _ := strings.Cut(mediaType, "/")
		if kind == "" || len(kind) > 5 || strings.Trim(kind, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
			kind = "bin"
		}
		name = "/tmp/tools-" + c.id + "." + kind
	}
	if before == 0 || name == "-" {
		return name
	}
	return fmt.Sprintf("%s-%d%s", strings.TrimSuffix(name, path.Ext(name)), before+1, path.Ext(name))
}
