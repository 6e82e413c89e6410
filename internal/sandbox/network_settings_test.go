package sandbox

import (
	"fmt"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestFlagsAddToTheFilesListsAndTakeFromThem(t *testing.T) {
	t.Setenv("SANDBOX_CONFIG", t.TempDir())
	port := func(text string) spec.Port { return expect.Must(spec.ParsePort(text)) }
	host := policy.Pattern{Name: "a.test"}
	file := config.File{
		Ports: []config.PortValue{{Port: port("1")}, {Port: port("2")}, {Port: port("3")}}, Secrets: []string{"A", "B"},
		Network: config.Network{Allow: []config.HostValue{{Pattern: host}}}, AWS: config.AWS{Role: "arn:aws:iam::123456789012:role/a"},
	}
	r := record{Settings: expect.Must(resolve(Settings{}, file))}
	for _, change := range []Network{
		{Ports: []Choice[spec.Port]{{Value: port("1"), Off: true}, {Value: port("2:20")}}},
		{Ports: []Choice[spec.Port]{{Value: port("1:10")}}, Secrets: []Choice[string]{{Value: "A", Off: true}}},
		{Ports: []Choice[spec.Port]{{Value: port("1:10"), Off: true}}, Role: &spec.Role{}},
		{Rules: []policy.Rule{{Host: host, Deny: true}}, Mode: policy.Open},
	} {
		// What holds at once is what the next start works out afresh.
		r = r.withNetwork(change)
		expect.Equal(t, r.Settings, expect.Must(resolve(r.Flags, file)))
	}
	expect.Equal(t, fmt.Sprint(r.Settings.Network),
		"{open [{a.test true flag}] [{127.0.0.1:3:3 false sandbox.toml} {127.0.0.1:2:20 false flag}] [{B false sandbox.toml}] <nil>}")
}
