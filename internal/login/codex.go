package login

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

var codex = kind{
	title: "Codex", logIn: "codex login",
	variable: "CODEX_HOME", homeDir: ".codex", file: "auth.json",
	host: "chatgpt.com", tokenURL: "https://auth.openai.com/oauth/token", clientID: "app_EMoamEEZ73f0CkXaXp7hrann",
	renewalLocks: []string{"/auth.lock"}, writeLock: "/auth.json.lock", lock: lockByFlock,
	parse: parseCodex,
	changes: func(r renewal) []change {
		return slices.Concat(
			set("/tokens/id_token", r.ID),
			set("/tokens/access_token", r.Access),
			set("/tokens/refresh_token", r.Refresh),
			set("/last_refresh", r.time.UTC().Format(time.RFC3339)))
	},
}

// claims are the parts of OpenAI's tokens that Codex goes by.
type claims struct {
	Expiry int64 `json:"exp,omitempty"`
	Auth   struct {
		Account   string `json:"chatgpt_account_id,omitempty"`
		User      string `json:"chatgpt_user_id,omitempty"`
		Plan      string `json:"chatgpt_plan_type,omitempty"`
		IsFedRAMP bool   `json:"chatgpt_account_is_fedramp,omitempty"`
	} `json:"https://api.openai.com/auth"`
}

// claimsOf returns none for a token that is not a JWT.
func claimsOf(token string) (c claims) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		text, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(text, &c)
	}
	return c
}

func parseCodex(data []byte) (tokens, error) {
	var file struct {
		Mode   string `json:"auth_mode"`
		Tokens struct {
			ID      string `json:"id_token"`
			Access  string `json:"access_token"`
			Refresh string `json:"refresh_token"`
			Account string `json:"account_id"`
		}
	}
	if err := json.Unmarshal(data, &file); err != nil || cmp.Or(file.Mode, "chatgpt") != "chatgpt" {
		return tokens{}, err
	}
	facts := claims{Auth: claimsOf(file.Tokens.ID).Auth}
	text, err := json.Marshal(facts)
	t := tokens{access: file.Tokens.Access, refresh: file.Tokens.Refresh, account: Account{
		ID: cmp.Or(file.Tokens.Account, facts.Auth.Account), Plan: facts.Auth.Plan, Claims: base64.RawURLEncoding.EncodeToString(text),
	}}
	if expiry := claimsOf(t.access).Expiry; expiry != 0 {
		t.expiry = time.Unix(expiry, 0)
	}
	return t, err
}
