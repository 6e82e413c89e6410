package mirrors

import (
	"archive/zip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
)

func layer(t *testing.T, files expect.Files) fs.FS { return os.DirFS(files.Write(t, t.TempDir())) }

func zipped(name, text string) string {
	var out strings.Builder
	w := zip.NewWriter(&out)
	expect.Must(io.WriteString(expect.Must(w.Create(name)), text))
	_ = w.Close()
	return out.String()
}

func TestAnImagesFilesNameItsMirrors(t *testing.T) {
	lower := layer(t, expect.Files{
		"etc/sandbox/env":      "PATH=/usr/local/go/bin:/usr/local/bin:/usr/bin\x00GOSUMDB=off",
		"etc/apt/sources.list": "deb http://replaced.test/ a main\n",
		"etc/apt/sources.list.d/a.sources": "# See https://comment.test\nURIs: http://me:word@archive.test/ubuntu http://security.test/\n\n" +
			"URIs: http://disabled.test/\nEnabled: no\n",
		"etc/apk/repositories": "https://apk.test/v3/main\n#https://edge.test\n@own https://own.test:8443/main\n/media/cdrom\n",
		"usr/local/go/go.env":  "GOPROXY=https://go.test,direct\nGOSUMDB=sums.test\n",
		"usr/local/lib/node_modules/npm/node_modules/npm-registry-fetch/lib/default-opts.js": "{ registry: 'https://npm.test/' }",
		"usr/share/python-wheels/pip-25.whl":                                                 zipped(pipModule, "\nPyPI = PackageIndex(\"https://pip.test/\", file_storage_domain=\"files.test\")"),
	})
	upper := layer(t, expect.Files{"etc/apt/sources.list": "deb [signed-by=/k] https://apt.test/debian a main\n"})
	set := readImage([]fs.FS{upper, lower})
	expect.Equal(t, hosts(set), []string{
		"apt.test:443 apt's mirror", "archive.test:80 apt's mirror", "security.test:80 apt's mirror",
		"apk.test:443 apk's mirror", "own.test:8443 apk's mirror", "go.test:443 go's mirror", "npm.test:443 npm's mirror",
		"pip.test:443 pip's mirror", "files.test:443 pip's mirror",
	})
	expect.Equal(t, set[pipIndex], "https://pip.test/simple")
}

func TestTheUsersSettingsReplaceDefaults(t *testing.T) {
	files := expect.Files{
		"usr/bin/cargo": "\x00sparse+https://crates.test/sparse", "usr/bin/uv": "package index (by default: <https://uv.test/simple>)",
		"usr/lib/maven-model-builder-3.jar": zipped("org/apache/maven/model/pom-4.0.0.xml", "<id>central</id>\n<url>https://maven.test/2</url>"),
	}
	read := func() Set {
		set := Set{}
		system{[]fs.FS{layer(t, files)}, config.Env{Vars: []string{"HOME=/home/me", "PATH=/usr/bin"}}}.addTools(set)
		return set
	}
	expect.Equal(t, hosts(read()), []string{"uv.test:443 uv's mirror", "crates.test:443 cargo's mirror", "maven.test:443 Maven's mirror"})
	expect.Equal(t, len(read().Files())+len(read().Env()), 0)

	files["home/me/.config/uv/uv.toml"] = "[[index]]\nurl = 'https://me:word@a.test/simple'\ndefault = true\n[[index]]\nurl = 'https://x.test'\nexplicit = true\n"
	files["home/me/.cargo/config.toml"] = "[source.crates-io]\nreplace-with = 'office'\n[registries.office]\nindex = 'sparse+https://b.test/q7Xk2Lp9Zr4T/'\n"
	files["home/me/.m2/settings.xml"] = `<?xml version="1.0" encoding="ISO-8859-1"?><settings><mirrors>
		<mirror><mirrorOf>*,!central</mirrorOf><url>https://x.test</url></mirror>
		<mirror><mirrorOf>other, *</mirrorOf><url> http://localhost:81/m2 </url></mirror></mirrors></settings>`
	set := read()
	expect.Equal(t, hosts(set), []string{"a.test:443 uv's mirror", "b.test:443 cargo's mirror", "host.sandbox.internal:81 Maven's mirror"})
	expect.Equal(t, set.Env(), []string{"UV_DEFAULT_INDEX=https://a.test/simple"})
	expect.Contains(t, set.Files()["/.cargo/config.toml"], `"sparse+https://b.test/************/"`)
	expect.Contains(t, set.Files()[mavenSettingsFile], "<url>http://host.sandbox.internal:81/m2</url>")
}

func TestAProjectsToolsAreNotRead(t *testing.T) {
	const uv = "package index (by default: <https://uv.test/simple>)"
	files := layer(t, expect.Files{
		"home/me/app/.git/HEAD": "", "home/me/app/.venv/bin/uv": uv, "home/me/plain/bin/uv": uv,
		"home/me/.manager/.git/HEAD": "", "home/me/.manager/bin/uv": uv,
	})
	for dir, want := range map[string]int{"/home/me/app/.venv/bin": 0, "/home/me/plain/bin": 0, "bin": 0, "/home/me/.manager/bin": 1} {
		set := Set{}
		system{[]fs.FS{files}, config.Env{Vars: []string{"HOME=/home/me", "PATH=" + dir}, WorkDir: "/home/me/plain"}}.addTools(set)
		expect.Equal(t, len(set.Rules()), want)
	}
}

// This fails when a tool moves its default.
func TestTheDefaultsOfInstalledToolsAreFound(t *testing.T) {
	host := system{[]fs.FS{os.DirFS("/")}, config.ProcessEnv()}
	for tool, key := range map[string]string{"go": "GOPROXY", "npm": npmRegistry, "corepack": yarnDefault, "uv": uvDefault, "cargo": cargoDefault, "mvn": mavenDefault} {
		t.Run(tool, func(t *testing.T) {
			if program, err := host.env.LookPath(tool); err != nil || filepath.Base(filepath.Dir(program)) == "shims" {
				t.Skip("it is not installed")
			}
			d := toolDefaults[slices.IndexFunc(toolDefaults, func(d toolDefault) bool { return d.key == key })]
			expect.Contains(t, host.findDefault(d), "https://")
		})
	}
}

func TestTokensAreToldFromNames(t *testing.T) {
	for _, name := range []string{"artifactory", "npm-remote", "maven2", "pypi_proxy", "PublicPackages", "_packaging", "12345678", "debian-security", "EU-central-v2"} {
		expect.Equal(t, ForGuest("https://a.test/"+name+"/"), "https://a.test/"+name+"/")
	}
	for _, token := range []string{"q7Xk2Lp9", "made-up-token-1234", "0123456789abcdef", "abcdefghijklmnopqrst", "1b4e28ba-2fa1-11d2-883f-0016d3cca427", "tok%3Den12"} {
		expect.Equal(t, ForGuest("https://a.test/"+token+"/x"), "https://a.test/"+strings.Repeat("*", len(token))+"/x")
	}
	two := Set{pipIndex: "https://a.test/q7Xk2Lp9/one/", pipExtra: "https://a.test/Z9r4Tw8V/two/"}.List()
	expect.Equal(t, two.FillTokens("/********/two/a"), "/Z9r4Tw8V/two/a")
	expect.Equal(t, two.FillTokens("/q7%2A*****/one"), "/q7Xk2Lp9/one")
	expect.Equal(t, two.FillTokens("/echo/********"), "/echo/********")
}
