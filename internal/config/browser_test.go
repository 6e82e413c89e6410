package config

import (
	"maps"
	"slices"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/policy"
)

func TestTheBrowserIsGrantedByItsTable(t *testing.T) {
	expect.Equal(t, expect.Must(ProcessEnv().parse(FileName, []byte("cpus = 1"))).BrowserGrant(), nil)
	f := expect.Must(ProcessEnv().parse(FileName, []byte(`[browser]
		allow = ["*.a.test"]
		deny = ["b.a.test"]
		write = ["work"]
		secrets = ["PASSWORD"]
		ask_for = ["fill"]`)))
	g := f.BrowserGrant()
	expect.OK(t, g.Policy.Judge(policy.Target{Name: "c.a.test", Port: 443}))
	expect.Error(t, g.Policy.Judge(policy.Target{Name: "b.a.test", Port: 443}), "denies")
	expect.Equal(t, slices.Concat(g.Write, g.Rules.Secrets, g.Rules.Ask), []string{"work", "PASSWORD", "fill"})
	expect.Equal(t, slices.Sorted(maps.Keys(expect.Must(f.guarded()))),
		[]string{"browser.allow", "browser.ask_for", "browser.deny", "browser.secrets", "browser.write"})

	for text, want := range map[string]string{
		`write = ["work"]`:                 ":1: [browser]: the browser could reach nothing",
		`mode = "wide"`:                    ":2: [browser]: unknown mode",
		`allow = ["https://a.test/"]`:      ":2: [browser]: \"https://a.test/\" is not a host",
		"mode = 'open'\nwrite = ['../up']": ":3: [browser]: \"../up\" cannot name an identity",
		`identity = ["work"]`:              `unknown key "browser.identity"`,
	} {
		_, err := ProcessEnv().parse(FileName, []byte("[browser]\n"+text))
		expect.Error(t, err, want)
	}
}
