package debian_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/debian"
)

func TestMirrorReadsSourcesAsPeopleWriteThem(t *testing.T) {
	builtIn, _ := sources(t, t.TempDir(), nil)
	const (
		mine   = "http://mirror.example/debian"
		list   = "etc/apt/sources.list"
		deb822 = "etc/apt/sources.list.d/debian.sources"
		other  = "etc/apt/sources.list.d/other.list"
		line   = "deb " + mine + " trixie main\n"
		stanza = "Types: deb deb-src\nURIs: " + mine + "/\nSuites: trixie trixie-updates\nComponents: contrib main\n"
	)
	for want, hosts := range map[string]map[string]files{
		mine: {
			"plain":         {list: line},
			"after others":  {list: "#deb http://a.example trixie main\ndeb cdrom:[Debian 13]/ trixie main\ndeb-src http://a.example trixie main\ndeb http://a.example trixie-security main\n" + line},
			"options":       {list: "deb [ arch=amd64 ] " + mine + " stable main # mine\r\n"},
			"tabs":          {list: "deb\t[arch=amd64]\t" + mine + "\ttrixie\tmain"},
			"a named key":   {other: "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] " + mine + " trixie main"},
			"deb822":        {deb822: "# Modernized\n\n" + stanza + "# note\nSigned-By: /usr/share/keyrings/debian-archive-keyring.pgp\n"},
			"deb822 folded": {deb822: "Types: deb\nURIs:\n file:/srv\n " + mine + "\nSuites: trixie\nComponents: main"},
			"deb822 case":   {deb822: "types: deb\nUris: " + mine + "\nsuites: trixie\ncomponents: main\n"},
		},
		builtIn.Mirrors[0]: {
			"no sources":    {},
			"a derivative":  {list: line, "etc/os-release": "ID=ubuntu\nID_LIKE=debian\n"},
			"a vendor":      {other: line},
			"another's key": {list: "deb [signed-by=/etc/vendor.gpg] " + mine + " trixie main"},
			"disabled":      {deb822: stanza + "Enabled: no\n"},
			"a backup":      {deb822 + ".bak": stanza + "Signed-By: debian-archive-keyring.gpg\n"},
		},
	} {
		for name, host := range hosts {
			t.Run(name, func(t *testing.T) {
				root := host.Write(t, files{"etc/os-release": "ID=\"debian\"\n"}.Write(t, t.TempDir()))
				main, _ := sources(t, root, nil)
				expect.Equal(t, main.Mirrors[0], want)
			})
		}
	}
}

func sources(t *testing.T, root string, env map[string]string) (main, security debian.Source) {
	main, security, err := debian.Sources(os.DirFS(root), func(name string) string { return env[name] })
	expect.OK(t, err)
	return main, security
}

func TestTheBuiltInMirrorsFollowTheHostsOwn(t *testing.T) {
	builtIn, builtInSecurity := sources(t, t.TempDir(), nil)
	expect.Equal(t, len(builtIn.Mirrors), 2)
	expect.Equal(t, builtInSecurity.IsOptional, false)
	root := files{
		"etc/os-release":       "ID=debian\n",
		"etc/apt/sources.list": "deb http://b.example/s bookworm-security main\ndeb http://a.example/d bookworm main\n",
	}.Write(t, t.TempDir())
	main, security := sources(t, root, nil)
	expect.Equal(t, main.Mirrors, append([]string{"http://a.example/d"}, builtIn.Mirrors...))
	expect.Equal(t, security.Mirrors, append([]string{"http://b.example/s", "http://a.example/d-security"}, builtInSecurity.Mirrors...))
}

func TestTheEnvironmentChoosesTheOnlyMirror(t *testing.T) {
	for chosen, want := range map[string]string{
		"https://mirror.example:8/":     "https://mirror.example:8/debian-security",
		"https://mirror.example/debian": "https://mirror.example/debian-security",
	} {
		main, security := sources(t, t.TempDir(), map[string]string{debian.MirrorVariable: chosen})
		expect.Equal(t, main.Mirrors, []string{strings.TrimSuffix(chosen, "/")})
		expect.Equal(t, security, debian.Source{Suite: debian.SecuritySuite, Mirrors: []string{want}, IsOptional: true})
	}
	_, security := sources(t, t.TempDir(), map[string]string{debian.MirrorVariable: "http://a.example", debian.SecurityMirrorVariable: "http://b.example"})
	expect.Equal(t, security, debian.Source{Suite: debian.SecuritySuite, Mirrors: []string{"http://b.example"}})
	_, _, err := debian.Sources(os.DirFS(t.TempDir()), func(string) string { return "mirror.example/debian" })
	expect.Error(t, err, "not an http or https URL")
}
