package sandbox

import (
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
)

func TestALoginIsChosenAfterAKeyAndThenKept(t *testing.T) {
	home := t.TempDir()
	m := &Manager{Caller: Caller{Env: config.Env{Vars: []string{"HOME=" + home}}}, Home: state.Home(t.TempDir())}
	var r state.Record
	r.Settings.Agent = "claude"
	want := func(name string, old ...string) {
		t.Helper()
		r := expect.Must(m.withHarness(t.Context(), r, old))
		expect.Equal(t, r.GuestSecrets(), []string{name})
		expect.Equal(t, expect.Must(m.loginOf(r)) != nil, name == "CLAUDE_LOGIN")
	}

	_, err := m.withHarness(t.Context(), r, []string{"CLAUDE_LOGIN"})
	expect.Is(t, err, errNoKey)
	expect.Contains(t, hint.Of(err), "claude auth login")

	expect.Files{".claude/.credentials.json": `{"claudeAiOauth": {"accessToken": "made-up"}}`}.Write(t, home)
	want("CLAUDE_LOGIN")
	m.Env = m.Env.With("ANTHROPIC_API_KEY", "made-up")
	want("ANTHROPIC_API_KEY")
	want("CLAUDE_LOGIN", "CLAUDE_LOGIN")
}
