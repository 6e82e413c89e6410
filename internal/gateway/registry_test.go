package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

const registryPassword = "made-up-password"

type oneLogin struct{}

func (oneLogin) Resolve(authn.Resource) (authn.Authenticator, error) {
	return &authn.Basic{Username: "me", Password: registryPassword}, nil
}

// newRegistryLab has a registry at a.test, whose tokens come from b.test and say who may do what.
func newRegistryLab(t *testing.T) *lab {
	l := newLab(t)
	l.world.Logins = oneLogin{}
	l.web(anyName, func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch user, password, _ := r.BasicAuth(); {
		case r.Host == "b.test" && password == registryPassword:
			_, _ = fmt.Fprintf(w, `{"token": "%s@%s"}`, user, r.FormValue("scope"))
		case r.Host == "b.test":
			_, _ = fmt.Fprintf(w, `{"access_token": "anyone@%s"}`, r.FormValue("scope"))
		case r.Host == "api.test":
			_, _ = fmt.Fprint(w, "layer", token)
		case token == "" || strings.HasPrefix(token, "anyone@") && !strings.HasPrefix(r.URL.Path, "/v2/public/"):
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://b.test/token",service="a.test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/quoted"):
			http.Error(w, token, http.StatusNotFound)
		case strings.Contains(r.URL.Path, "/blobs/sha256:"):
			http.Redirect(w, r, "https://api.test/storage", http.StatusTemporaryRedirect)
		default:
			_, _ = fmt.Fprint(w, r.Host, " ", token, r.URL.RawQuery)
		}
	})
	l.start("none")
	return l
}

func (l *lab) grantRegistries(rules string, named ...spec.Registry) {
	a, settings := access(rules), spec.Settings{Docker: new(true)}
	for _, r := range named {
		settings.Network.Registries = append(settings.Network.Registries, spec.Choice[spec.Registry]{Value: r})
	}
	set := mirrors.Parse("docker_mirror=https://a.test").WithRegistries(settings)
	a.Policy.Rules, a.Mirrors, a.Registries = policy.Merge(set.Rules(), a.Policy.Rules), set.List(), named
	l.Gateway.Grant(a)
}

func TestTheGatewaySignsInToARegistry(t *testing.T) {
	l := newRegistryLab(t)
	l.grantRegistries("allowlist")
	expect.Equal(t, l.get("https://a.test/v2/public/app/manifests/1.0"), "200 a.test anyone@repository:public/app:pull")
	expect.Equal(t, l.get("https://a.test/v2/public/app/blobs/sha256:12"), "200 layer")
	expect.Contains(t, l.get("https://a.test/v2/team/app/manifests/1"), "sandbox up --registry a.test/team/app")
	expect.Contains(t, l.get("https://b.test/token"), "403 sandbox denied")

	l.grantRegistries("allowlist", "a.test/team")
	expect.Equal(t, l.get("https://a.test/v2/team/app/manifests/1"), "200 a.test me@repository:team/app:pull")
	expect.Equal(t, l.get("https://a.test/v2/team/app/blobs/sha256:12"), "200 layer")
	expect.Equal(t, l.get("https://a.test/v2/team/app/manifests/quoted"), "404 "+strings.Repeat("*", 27)+"\n")
}

func TestARegistryLoginServesOnlyWhatIsNamed(t *testing.T) {
	l := newRegistryLab(t)
	l.grantRegistries("open", "a.test/team")
	for _, path := range []string{"teammate/app/manifests/1", "team/../other/manifests/1", "team/%2e%2e/other/manifests/1", "team/a/manifests/..", "_catalog"} {
		if got := l.get("https://a.test/v2/" + path); !strings.HasPrefix(got, "40") {
			t.Errorf("%s: %s", path, got)
		}
	}
	expect.Equal(t, l.get("https://a.test/v2/team/app/manifests/1", "Host: api.test"), "200 a.test me@repository:team/app:pull")
	const upload = "https://a.test/v2/team/app/blobs/uploads/?mount=sha256:12&from=other"
	expect.Contains(t, l.send("POST", upload, ""), "to push with the host's login, run on the host: allow a.test:443")
	l.grantRegistries("allowlist a.test", "a.test/team")
	expect.Equal(t, l.send("POST", upload, "", "Host: a.test"), "200 a.test me@repository:team/app:pull,push")
}
