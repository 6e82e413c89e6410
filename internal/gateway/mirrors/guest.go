package mirrors

import (
	"fmt"
	"html"
	"strings"

	"github.com/sandbox/sandbox/internal/policy"
)

// Env returns the variables that make a guest's tools use the mirrors.
func (s Set) Env() (env []string) {
	add := func(name, value string) {
		if value != "" {
			env = append(env, name+"="+hideTokens(value))
		}
	}
	const plainHost = "http://" + policy.HostName
	for _, setting := range settings {
		value := s[setting.key]
		switch {
		case setting.key == pipTrusted && strings.Contains(s[pipIndex]+s[pipExtra], plainHost):
			value = strings.TrimSpace(value + " " + policy.HostName) // as pip trusts localhost
		case setting.key == uvIndex && value+s[uvDefault]+s[pipFiles] == "":
			value = s[pipIndex] // uv's own default is not allowed, and it reads none of pip's settings
		}
		if setting.variable {
			add(setting.key, value)
		}
	}
	// pnpm from version 11, yarn from version 2, and corepack ignore npm's variables.
	add("pnpm_config_registry", s[npmRegistry])
	add("YARN_NPM_REGISTRY_SERVER", s[npmRegistry])
	add("COREPACK_NPM_REGISTRY", strings.TrimSuffix(s[npmRegistry], "/"))
	if strings.HasPrefix(s[npmRegistry], plainHost) {
		add("YARN_UNSAFE_HTTP_WHITELIST", policy.HostName)
	}
	return env
}

const (
	cargoConfig = `[source.crates-io]
replace-with = "sandbox-mirror"

[source.sandbox-mirror]
registry = %q
`
	mavenSettingsFile = "/etc/sandbox/maven-settings.xml"
	mavenSettings     = `<settings><mirrors><mirror>
<id>sandbox-mirror</id><mirrorOf>central</mirrorOf><url>%s</url>
</mirror></mirrors></settings>
`
)

// Files returns, by path, the guest's settings for the tools that take no mirror from a variable.
// A project's own files override them.
func (s Set) Files() map[string]string {
	files := map[string]string{}
	if index := s[cargoMirror]; index != "" {
		files["/.cargo/config.toml"] = fmt.Sprintf(cargoConfig, "sparse+"+hideTokens(index))
	}
	if repository := s[mavenMirror]; repository != "" {
		files[mavenSettingsFile] = fmt.Sprintf(mavenSettings, html.EscapeString(hideTokens(repository)))
		files["/etc/mavenrc"] = `set -- --global-settings ` + mavenSettingsFile + ` "$@"` + "\n"
	}
	return files
}
