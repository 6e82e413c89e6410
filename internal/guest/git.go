package guest

import (
	_ "embed"
	"errors"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/wire"
)

// gitHelper fetches a URL in SSH form over HTTPS. git's own insteadOf can do that only for a host
// that is known beforehand, since the colon after the host must become a slash.
//
//go:embed git-remote-over-https
var gitHelper string

const (
	gitHelperFile = "/usr/local/bin/git-remote-over-https"
	gitSettings   = `[url "over-https::git@"]
	insteadOf = git@
[url "over-https::ssh://git@"]
	insteadOf = ssh://git@
	insteadOf = git+ssh://git@
[url "git@localhost:"]
	insteadOf = git@localhost:
[url "ssh://git@localhost"]
	insteadOf = ssh://git@localhost
[url "ssh://git@127."]
	insteadOf = ssh://git@127.
[http]
	sslCAInfo = ` + bundleFile + `
[protocol "over-https"]
	allow = always
[include]
	path = ` + wire.GitConfigFile + "\n"
)

// setUpGit makes git work through the gateway, even if it is installed later.
func setUpGit() error {
	if old, _ := os.ReadFile(gitHelperFile); string(old) != gitHelper {
		if err := errors.Join(os.MkdirAll(path.Dir(gitHelperFile), 0o755), os.WriteFile(gitHelperFile, []byte(gitHelper), 0o755)); err != nil {
			return err
		}
	}
	return addGitSettings(gitSettings)
}

// addGitSettings puts text before the rest of the system's git configuration, unless it is there already.
func addGitSettings(text string) error {
	gitConfigLock.Lock()
	defer gitConfigLock.Unlock()
	return rewrite("/etc/gitconfig", func(old string) string {
		if strings.Contains(old, text) {
			return old
		}
		return text + old
	})
}

var gitConfigLock sync.Mutex
