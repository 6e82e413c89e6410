package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
)

func TestAGuestGetsALoginWithoutItsTokens(t *testing.T) {
	home := expect.Files{
		".claude/.credentials.json": `{"claudeAiOauth": {"accessToken": "stays", "refreshToken": "stays", "subscriptionType": "max"}}`,
		".codex/auth.json":          `{"tokens": {"id_token": "stays.e30.stays", "access_token": "stays", "refresh_token": "stays", "account_id": "account-1"}}`,
	}.Write(t, t.TempDir())
	env := config.Env{Vars: []string{"HOME=" + home}}
	for name, wants := range map[string][]string{
		"claude": {"CLAUDE_CODE_SUBSCRIPTION_TYPE=max", "DISABLE_AUTOUPDATER=1"},
		"codex":  {`"account_id": "account-1"`, `"OPENAI_API_KEY": null`, "apps = false", "daemon_auto_start = false"},
	} {
		preset := builtInPreset(t, name)
		expect.Equal(t, preset.IsLoggedIn(env), true)
		expect.Equal(t, preset.IsLoggedIn(env.With("HOME", t.TempDir())), false)
		setup := expect.Must(preset.WithLogin(expect.Must(preset.HostLogin(env).Account())).Setup(home, false))
		all := fmt.Sprintf("%s %s", setup.Env, setup.Files)
		for _, want := range append(wants, gateway.Placeholder(preset.Login.Secret)) {
			expect.Contains(t, all, want)
		}
		expect.Equal(t, strings.Contains(all, "stays"), false)
		expect.Equal(t, strings.Contains(fmt.Sprint(expect.Must(preset.Setup(home, false)).Env), "_LOGIN"), false)
	}
}
