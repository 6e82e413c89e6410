package debian_test

import (
	"os"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/debian"
)

func TestMirrorReadsSourcesAsPeopleWriteThem(t *testing.T) {
	t.Setenv("SANDBOX_DEBIAN_MIRROR", "")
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
		debian.DefaultMirror: {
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
				expect.Equal(t, expect.Must(debian.Mirror(os.DirFS(root), os.Getenv("SANDBOX_DEBIAN_MIRROR"))), want)
			})
		}
	}
}

func TestTheEnvironmentChoosesTheMirror(t *testing.T) {
	host := os.DirFS(t.TempDir())
	t.Setenv("SANDBOX_DEBIAN_MIRROR", "https://mirror.example/")
	expect.Equal(t, expect.Must(debian.Mirror(host, os.Getenv("SANDBOX_DEBIAN_MIRROR"))), "https://mirror.example")
	t.Setenv("SANDBOX_DEBIAN_MIRROR", "mirror.example/debian")
	_, err := debian.Mirror(host, os.Getenv("SANDBOX_DEBIAN_MIRROR"))
	expect.Error(t, err, "not an http or https URL")
}
