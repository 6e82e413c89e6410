package mirrors

import (
	"encoding/json"
	"io"
	"net/url"
	"strings"

	"github.com/sandbox/sandbox/internal/policy"
)

// A cargo index has no crates. Its config.json names the server that does, and nothing on the host says which.

// IndexConfig returns the URL of that file if m is a cargo index, and t is either its server or
// one that it could well name: another host of the same domain.
func (m Mirror) IndexConfig(t policy.Target) *url.URL {
	_, domain, _ := strings.Cut(m.Target.Name, ".")
	isSibling := strings.Contains(domain, ".") && strings.HasSuffix(t.Name, "."+domain)
	if m.Tool != "cargo" || t != m.Target && !isSibling {
		return nil
	}
	return m.URL.JoinPath("config.json")
}

// CrateServer reads an index's config.json. The index cannot name an address, or a port of the host.
func CrateServer(config io.Reader) (policy.Target, bool) {
	var file struct {
		Download string `json:"dl"`
	}
	if json.NewDecoder(io.LimitReader(config, maxSettingsSize)).Decode(&file) != nil {
		return policy.Target{}, false
	}
	u, err := url.Parse(file.Download)
	if err != nil {
		return policy.Target{}, false
	}
	RenameLoopback(u)
	server, ok := TargetOf(u)
	return server, ok && server.Name != "" && server.Name != policy.HostName
}
