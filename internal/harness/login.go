package harness

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/login"
)

// Login says how a harness uses the subscription that it is logged in to on the host.
type Login struct {
	// Secret is one of login.Names.
	Secret string `toml:"secret"`
	// Requests are those that get the token, each as "METHOD /path".
	Requests []string          `toml:"requests"`
	Env      map[string]string `toml:"env"`
}

func (l Login) check() error {
	if (l.Secret != "" || l.Requests != nil || l.Env != nil) && !slices.Contains(login.Names(), l.Secret) {
		return fmt.Errorf("login.secret must be %s", strings.Join(login.Names(), " or "))
	}
	for _, request := range l.Requests {
		if words := strings.Split(request, " "); len(words) != 2 || words[0] != strings.ToUpper(words[0]) || !strings.HasPrefix(words[1], "/") {
			return fmt.Errorf("%q in login.requests is not a method and a path, as in \"POST /v1/messages\"", request)
		}
	}
	return nil
}

// HostLogin returns the place of the login, for a preset that names one.
func (p Preset) HostLogin(env config.Env) login.Login {
	return login.Locate(env, p.Login.Secret, p.Login.Requests)
}

// IsLoggedIn reports whether the host has the preset's login.
func (p Preset) IsLoggedIn(env config.Env) bool {
	if p.Login.Secret == "" {
		return false
	}
	_, err := p.HostLogin(env).Account()
	return err == nil
}

// WithLogin returns the preset for a sandbox that uses the login to account.
func (p Preset) WithLogin(account login.Account) Preset {
	fill := strings.NewReplacer("{account}", account.ID, "{plan}", account.Plan, "{claims}", account.Claims).Replace
	env := map[string]string{}
	maps.Copy(env, p.Env)
	for name, value := range p.Login.Env {
		env[name] = fill(value)
	}
	p.Env, p.Settings = env, slices.Clone(p.Settings)
	for i, file := range p.Settings {
		p.Settings[i].loginInUse = fill(file.Login)
	}
	return p
}
