package detect

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"io"
	"strings"

	"deps.dev/util/semver"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/mod/modfile"

	"github.com/sandbox/sandbox/internal/toolchain"
)

// An install also compiles the dependencies, but must not fail on a mistake in the project's own code:
// a sandbox may be wanted to put that right.

func readGo(f *folder) {
	f.need("c", "go") // for cgo and the race detector
	for _, file := range []string{"go.work", "go.mod"} {
		if !f.has(file) {
			continue
		}
		// The lax parser skips what a later Go has added, and also the toolchain line.
		parsed, err := modfile.ParseLax(file, f.read(file), nil)
		if err != nil {
			f.passOver(file, "%.200v", err)
			continue
		}
		for _, statement := range parsed.Syntax.Stmt {
			if line, isLine := statement.(*modfile.Line); isLine && len(line.Token) == 2 && (line.Token[0] == "go" || line.Token[0] == "toolchain") {
				f.requireAtLeast(file, "go", strings.TrimPrefix(line.Token[1], "go"))
			}
		}
	}
	if !f.has("vendor/modules.txt") {
		f.install("go mod download")
	}
	if f.has("go.mod") {
		f.install("go list -e -export -deps -test ./... >/dev/null")
	}
}

func readRust(f *folder) {
	type cargoPackage struct {
		// This is a table in a member that takes its workspace's.
		RustVersion any `toml:"rust-version"`
	}
	manifest, _ := decode[struct {
		Package   cargoPackage
		Workspace struct{ Package cargoPackage }
	}](f, "Cargo.toml", toml.Unmarshal)
	own, _ := manifest.Package.RustVersion.(string)
	shared, _ := manifest.Workspace.Package.RustVersion.(string)
	f.need("c")
	f.requireAtLeast("Cargo.toml", "rust", cmp.Or(own, shared))
	f.install("cargo fetch", "cargo test --no-run || true")
}

func readMaven(f *folder) {
	pom, _ := decode[struct {
		Release string `xml:"properties>maven.compiler.release"`
		Source  string `xml:"properties>maven.compiler.source"`
		Java    string `xml:"properties>java.version"`
	}](f, "pom.xml", unmarshalXML)
	release := ""
	for _, value := range []string{pom.Java, pom.Source, pom.Release} {
		if value = strings.TrimPrefix(strings.TrimSpace(value), "1."); toolchain.IsRelease(value) {
			release = ">=" + value
		}
	}
	f.require("pom.xml", "java", semver.NPM, release)
	f.need("maven")
	f.install("mvn --batch-mode --no-transfer-progress test -DskipTests -Dmaven.compiler.failOnError=false")
}

// unmarshalXML takes text that is UTF-8 already, whatever it declares.
func unmarshalXML(data []byte, v any) error {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.Entity, decoder.CharsetReader = xml.HTMLEntity, func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	return decoder.Decode(v)
}

func readGradle(f *folder) {
	if !f.has("pom.xml") {
		f.need("java")
		f.passOver("build.gradle", "Gradle's wrapper and plugins need hosts in network.allow, so there is no install for it")
	}
}
