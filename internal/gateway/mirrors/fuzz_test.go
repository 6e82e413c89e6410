package mirrors

import (
	"io/fs"
	"net/url"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandbox/sandbox/internal/policy"
)

func FuzzParse(f *testing.F) {
	f.Add("GOPROXY=https://me:word@mirror.example/go?token=1,direct|http://localhost:81\nGOSUMDB=sums.example+key\n")
	f.Fuzz(func(t *testing.T, output string) {
		set := Parse(output)
		for _, value := range set {
			for _, address := range urls().FindAllString(value, -1) {
				if u, err := url.Parse(address); err == nil && u.User != nil {
					t.Fatalf("%q has credentials", address)
				}
			}
		}
		for _, rule := range set.Rules() {
			if rule.Host.Port == 0 {
				t.Fatalf("%v opens every port", rule.Host)
			}
		}
	})
}

func FuzzTokens(f *testing.F) {
	const token = "q7Xk2Lp9Zr4Tw8Vb"
	f.Add("/team/****************/a")
	f.Add("/team/q7X%2A************/****************")
	list := Set{npmRegistry: "https://npm.test/team/" + token + "/npm/"}.List()
	f.Fuzz(func(t *testing.T, path string) {
		rest, _ := strings.CutPrefix(list.FillTokens(path), "/team/"+token)
		if strings.Contains(rest, token) && !strings.Contains(path, token) {
			t.Fatalf("%q gets the token in another place", path)
		}
	})
}

func FuzzImageFiles(f *testing.F) {
	f.Add("deb [arch=amd64] http://me:word@127.0.0.1/debian stable main # https://a.test\n\nEnabled: no\n")
	f.Add("[source.crates-io]\nreplace-with = 'a'\n[source.a]\nreplace-with = 'crates-io'\nregistry = 'sparse+http://10.0.0.1/'\n")
	f.Add("<settings><mirrors><mirror><mirrorOf>*</mirrorOf><url>http://localhost/</url></mirror></mirrors></settings>")
	f.Add(`{"dl": "http://localhost:2375/{crate}"}`)
	f.Fuzz(func(t *testing.T, text string) {
		files := fstest.MapFS{}
		for _, name := range []string{"etc/apt/sources.list", "etc/sandbox/env", "etc/uv/uv.toml", "root/.cargo/config.toml", "etc/maven/settings.xml", "usr/bin/uv"} {
			files[name] = &fstest.MapFile{Data: []byte(text)}
		}
		rules := Set{}.Over(readImage([]fs.FS{files})).Rules()
		if server, ok := CrateServer(strings.NewReader(text)); ok {
			rules = append(rules, Mirror{}.RuleFor(server))
		}
		for _, rule := range rules {
			if host := rule.Host; !rule.ReadOnly || host.Name == "" || host.Name == policy.HostName || host.Name[0] == '*' || host.Port == 0 {
				t.Fatalf("it allows %v", rule)
			}
		}
	})
}
