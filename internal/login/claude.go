package login

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

var claude = kind{
	title: "Claude Code", logIn: "claude auth login",
	variable: "CLAUDE_CONFIG_DIR", homeDir: ".claude", file: ".credentials.json",
	host: "api.anthropic.com", tokenURL: "https://platform.claude.com/v1/oauth/token", clientID: "9d1c250a-e61b-44d9-88ed-5944d1962f5e",
	renewalLocks: []string{"/.oauth_refresh.lock", ".lock"}, writeLock: "/.storage-write.lock", lock: lockByFolder,
	parse: parseClaude,
	changes: func(r renewal) []change {
		return slices.Concat(
			set("/claudeAiOauth/accessToken", r.Access),
			set("/claudeAiOauth/refreshToken", r.Refresh),
			set("/claudeAiOauth/expiresAt", r.after(cmp.Or(r.ExpiresIn, time.Hour.Seconds()))),
			set("/claudeAiOauth/refreshTokenExpiresAt", r.after(r.RefreshExpiresIn)))
	},
}

func parseClaude(data []byte) (tokens, error) {
	var file struct {
		Login struct {
			AccessToken, RefreshToken, SubscriptionType string
			ExpiresAt                                   float64
			Scopes                                      []string
		} `json:"claudeAiOauth"`
	}
	err := json.Unmarshal(data, &file)
	l := file.Login
	t := tokens{access: l.AccessToken, refresh: l.RefreshToken, scope: strings.Join(l.Scopes, " "), account: Account{Plan: l.SubscriptionType}}
	if l.ExpiresAt != 0 {
		t.expiry = time.UnixMilli(int64(l.ExpiresAt))
	}
	return t, err
}
