package devcontainer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

// fetchFrom serves Features whose manifests are given by the last part of their names.
func fetchFrom(manifests map[string]string) func(FeatureRequest) ([]byte, error) {
	return func(r FeatureRequest) ([]byte, error) {
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		for name, text := range map[string]string{"./" + manifestName: cmp.Or(manifests[path.Base(withoutVersion(r.Ref))], "{}"), "./install.sh": ""} {
			expect.Must(0, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))}))
			expect.Must(archive.Write([]byte(text)))
		}
		return packed.Bytes(), nil
	}
}

func TestFeaturesAreInstalledInRounds(t *testing.T) {
	manifests := map[string]string{
		"a": `{"installsAfter": ["r.test/f/old-c", "r.test/f/absent"]}`, "b": `{"dependsOn": {"r.test/f/e:1": {"x": 1}}}`, "c": `{"legacyIds": ["old-c"]}`,
		"loop": `{"dependsOn": {"r.test/f/pool": {}}}`, "pool": `{"installsAfter": ["r.test/f/loop"]}`,
		"nosy": `{"dependsOn": {"./private": {}}}`, "docker": `{"dependsOn": {"r.test/f/docker-in-docker": {}}}`,
	}
	const four = `"features": {"r.test/f/a:1": {}, "r.test/f/b": {}, "r.test/f/c:2": {}, "r.test/f/d": {}}`
	for keys, want := range map[string]string{
		four: "c:2 d e:1 a:1 b",
		four + `, "overrideFeatureInstallOrder": ["r.test/f/a", "r.test/f/d"]`: "d c:2 e:1 a:1 b",
		`"features": {"r.test/f/b": {}, "r.test/f/e:1": {"x": "1"}}`:           "e:1 b",
		`"features": {"r.test/f/b": {}, "r.test/f/e:1": {"x": "2"}}`:           "e:1 e:1 b",
		`"features": {"r.test/f/loop": {}}`:                                    "these Features wait for each other: r.test/f/loop, r.test/f/pool",
		`"features": {"r.test/f/nosy": {}}`:                                    "the Feature r.test/f/nosy: it cannot depend on ./private",
		`"features": {"r.test/f/docker": {}}`:                                  "the Feature r.test/f/docker: it depends on r.test/f/docker-in-docker",
	} {
		features, err := load(t, expect.Files{usual: `{"image": "a", ` + keys + `}`}).FetchFeatures(fetchFrom(manifests))
		var got []string
		for _, f := range features {
			got = append(got, path.Base(f.Ref))
		}
		if err != nil {
			got = []string{err.Error()}
		}
		expect.Equal(t, strings.Join(got, " "), want)
	}
}

func TestALocalFeaturesDependenciesNeedTrustAndTheLockfilePinsThem(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	c := load(t, expect.Files{
		usual: `{"image": "a", "features": {"./own": {}}}`, ".devcontainer/own/" + manifestName: `{"dependsOn": {"r.test:5000/f/b:1": {}}}`,
		".devcontainer/" + lockName: `{"features": {"r.test:5000/f/b:1": {"resolved": "elsewhere.test/b", "integrity": "` + digest + `"}}}`,
	})
	expect.Equal(t, c.Guarded[`features.".devcontainer/own".dependsOn`], `{"r.test:5000/f/b:1":{}}`)
	expect.Equal(t, []string{c.Features[0].Folder(), c.Features[1].Pinned()}, []string{".devcontainer/own", "r.test:5000/f/b@" + digest})
	// An edit since then does not count.
	_, err := c.FetchFeatures(fetchFrom(map[string]string{"own": `{"dependsOn": {"other.test/f/c": {}}}`}))
	expect.Error(t, err, "cannot depend on other.test/f/c")
}

func TestInstallGetsItsOptionsAndUsers(t *testing.T) {
	c := load(t, expect.Files{usual: `{"image": "a", "features": {"r.test/f/a": {"with-dash": "it's $x", "9lives": true}}}`})
	features := expect.Must(c.FetchFeatures(fetchFrom(map[string]string{
		"a": `{"options": {"version": {"default": "latest"}, "with-dash": {"default": "no"}}, "containerEnv": {"PATH": "$Z_HOME/bin:${PATH}", "Z_HOME": "/a \"b\""}}`,
	})))
	dir := expect.Files{
		RunnerName:   features[0].Runner(Users{"0", "nobody-at-all"}),
		"install.sh": `echo "$VERSION|$WITH_DASH|$_LIVES|$_CONTAINER_USER_HOME|$_REMOTE_USER|$_REMOTE_USER_HOME"`,
	}.Write(t, t.TempDir())
	expect.Equal(t, string(expect.Must(exec.Command("sh", dir+"/"+RunnerName).Output())), "latest|it's $x|true|/root|nobody-at-all|\n")
	text := expect.Must(FeaturesDockerfile("base", "node", features))
	expect.Contains(t, text, "USER 0\nENV Z_HOME=\"/a \\\"b\\\"\"\nENV PATH=\"$Z_HOME/bin:${PATH}\"\nRUN ")
	expect.Contains(t, text, "]\nUSER node\n")
}
