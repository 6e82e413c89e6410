package mirrors

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
)

func hosts(s Set) (all []string) {
	for _, rule := range s.Rules() {
		all = append(all, fmt.Sprint(rule.Host, " ", rule.Source))
	}
	return all
}

func TestMirrorsLoseTheirPasswordsAndOpenOnlyTheirPorts(t *testing.T) {
	host := Parse(`GOPROXY=https://me:pass,word@go.test/a|http://localhost:3000,direct
GOSUMDB=sums.test+033de0ae+Ac4z
GOPRIVATE=git.test
npm_config_registry=https://token@npm.test:8443/?key=secret
PIP_INDEX_URL=http://127.0.0.1:3141/simple
PIP_EXTRA_INDEX_URL=
PIP_TRUSTED_HOST=
LD_PRELOAD=https://other.test
`)
	set := host.Over(Set{Debian: "http://apt.test/debian", "PIP_EXTRA_INDEX_URL": "https://image.test"})
	expect.Equal(t, set.Env(), []string{
		"GOPROXY=https://go.test/a|http://host.sandbox.internal:3000,direct", "GOSUMDB=sums.test+033de0ae+Ac4z", "GOPRIVATE=git.test",
		"npm_config_registry=https://npm.test:8443/",
		"PIP_INDEX_URL=http://host.sandbox.internal:3141/simple", "PIP_TRUSTED_HOST=host.sandbox.internal",
		"UV_DEFAULT_INDEX=http://host.sandbox.internal:3141/simple",
		"pnpm_config_registry=https://npm.test:8443/", "YARN_NPM_REGISTRY_SERVER=https://npm.test:8443/", "COREPACK_NPM_REGISTRY=https://npm.test:8443",
	})
	expect.Equal(t, hosts(set), []string{
		"apt.test:80 apt's mirror", "go.test:443 go's mirror", "host.sandbox.internal:3000 go's mirror", "sums.test:443 go's mirror",
		"npm.test:8443 npm's mirror", "host.sandbox.internal:3141 pip's mirror",
	})
	expect.Equal(t, hosts(Parse("GOPROXY=off\nGOSUMDB=off\n")), nil)
	image := Parse("GOPROXY=http://10.0.0.1\nnpm_config_registry=http://localhost:2375\nPIP_INDEX_URL=https://pip.test\n")
	expect.Equal(t, hosts(Set{}.Over(image)), []string{"pip.test:443 pip's mirror"})
}

func TestTheHostIsAskedAgainOnlyAfterAChange(t *testing.T) {
	dir := t.TempDir()
	cache, settings := filepath.Join(dir, "cache/mirrors"), filepath.Join(dir, "go.env")
	t.Setenv("GOENV", settings)
	t.Setenv("GOPROXY", "")
	expect.OK(t, os.WriteFile(settings, []byte("GOPROXY=https://me:secret@one.test\n"), 0o600))
	expect.Equal(t, OfHost(t.Context(), config.ProcessEnv(), cache)["GOPROXY"], "https://one.test")

	kept := expect.Must(filepath.Glob(cache + "*"))[0]
	expect.OK(t, os.WriteFile(kept, []byte(`{"GOPROXY": "kept"}`), 0o600))
	expect.Equal(t, OfHost(t.Context(), config.ProcessEnv(), cache)["GOPROXY"], "kept")

	expect.OK(t, os.WriteFile(settings, []byte("GOPROXY=https://two.test\n"), 0o600))
	expect.Equal(t, OfHost(t.Context(), config.ProcessEnv(), cache)["GOPROXY"], "https://two.test")
}
