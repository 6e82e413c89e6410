package mcp

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func TestSettingsKeepOddPaths(t *testing.T) {
	want := Launch{"/opt/my \"bin\"/sandbox", []string{"mcp", "-C", "/home/o'neil/a\\b\nc & é"}, map[string]string{"SANDBOX_HOME": "/a'b"}}
	keys := map[string]string{"claude-code": "mcpServers", "claude-desktop": "mcpServers", "cursor": "mcpServers", "vscode": "servers", "codex": "mcp_servers"}
	for _, c := range Clients() {
		text, err := c.Settings(want)
		if err != nil {
			t.Fatal(err)
		}
		var got map[string]map[string]Launch
		if c.Name == "codex" {
			err = toml.Unmarshal([]byte(text), &got)
		} else {
			err = json.Unmarshal([]byte(text), &got)
		}
		if err != nil || !reflect.DeepEqual(got[keys[c.Name]]["sandbox"], want) {
			t.Errorf("%s: %v in\n%s", c.Name, err, text)
		}
	}
}
