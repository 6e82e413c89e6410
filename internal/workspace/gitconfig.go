package workspace

import (
	"bytes"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// guestConfig returns the git configuration for a guest's repository. It copies only the keys
// listed here, because any other may hold a credential or a command.
func guestConfig(host *config.Config, user git.Identity) []byte {
	guest := config.New()
	// This comes first, so that `git config` overrides it.
	guest.Section("include").SetOption("path", protocol.InstalledConfigFile)
	// The index comes from another filesystem, so it stays valid only if git compares just
	// times and sizes.
	guest.Section("core").SetOption("repositoryformatversion", "0").SetOption("filemode", "true").SetOption("bare", "false").
		SetOption("checkStat", "minimal").SetOption("trustctime", "false")
	for _, key := range []string{"autocrlf", "eol"} {
		if value := host.Section("core").Option(key); value != "" {
			guest.Section("core").SetOption(key, value)
		}
	}
	for _, option := range [][2]string{{"name", user.Name}, {"email", user.Email}} {
		if option[1] != "" {
			guest.Section("user").SetOption(option[0], option[1])
		}
	}
	take := func(section string, from *config.Subsection, keys ...string) {
		for _, key := range keys {
			for _, value := range from.OptionAll(key) {
				guest.AddOption(section, from.Name, key, value)
			}
		}
	}
	for _, section := range []string{"remote", "submodule"} {
		for _, sub := range host.Section(section).Subsections {
			if address := publicURL(sub.Option("url")); address != "" {
				guest.AddOption(section, sub.Name, "url", address)
				take(section, sub, "fetch", "promisor", "partialclonefilter", "active")
			}
		}
	}
	for _, branch := range host.Section("branch").Subsections {
		if guest.Section("remote").HasSubsection(branch.Option("remote")) {
			take("branch", branch, "remote", "merge")
		}
	}
	var text bytes.Buffer
	_ = config.NewEncoder(&text).Encode(guest) // a Buffer takes everything
	return text.Bytes()
}

// publicURL returns a remote's address without credentials, and over HTTPS where
// it was SSH, for which a guest has no key. It returns "" for one on this machine.
func publicURL(address string) string {
	if host, path, ok := strings.Cut(address, ":"); ok && !strings.Contains(host, "/") && !strings.HasPrefix(path, "//") && !strings.HasPrefix(path, ":") {
		address = "ssh://" + host + "/" + strings.TrimPrefix(path, "/")
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	switch u.Scheme {
	case "http", "https":
	case "ssh", "git+ssh", "ssh+git", "git":
		u.Scheme, u.Host = "https", strings.TrimSuffix(u.Host, ":"+u.Port())
	default:
		return ""
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
