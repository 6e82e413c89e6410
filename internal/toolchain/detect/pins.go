package detect

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/sandbox/sandbox/internal/text"
	"github.com/sandbox/sandbox/internal/toolchain"
)

// otherNames are what version managers call some toolchains.
var otherNames = map[string]string{"nodejs": "node", "golang": "go", "mvn": "maven"}

// nodeCodeNames are those of the releases with long-term support.
var nodeCodeNames = map[string]string{"gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}

// readPins reads the files of version managers, with the most particular first.
func (f *folder) readPins() {
	for _, file := range []string{"rust-toolchain.toml", "rust-toolchain"} {
		f.readRustToolchain(file)
	}
	for _, pin := range [][2]string{{".nvmrc", "node"}, {".node-version", "node"}, {".python-version", "python"}, {".go-version", "go"}, {".java-version", "java"}} {
		if lines := wordsByLine(f.read(pin[0])); len(lines) > 0 {
			f.pinAsManagers(pin[0], pin[1], lines[0][0])
		}
	}
	for _, file := range []string{"mise.toml", ".mise.toml", ".config/mise.toml"} {
		settings, _ := decode[struct{ Tools map[string]any }](f, file, toml.Unmarshal)
		for _, name := range slices.Sorted(maps.Keys(settings.Tools)) {
			f.pinAsManagers(file, name, miseVersion(settings.Tools[name]))
		}
	}
	for _, words := range wordsByLine(f.read(".tool-versions")) {
		f.pinAsManagers(".tool-versions", words[0], append(words, "")[1])
	}
}

// wordsByLine leaves out comments and empty lines.
func wordsByLine(data []byte) (lines [][]string) {
	for line := range strings.Lines(text.Read(data)) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, words)
		}
	}
	return lines
}

// miseVersion reads a tool's value, which is a version, a table with one, or a list of either.
func miseVersion(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case map[string]any:
		return miseVersion(value["version"])
	case []any:
		return miseVersion(append(value, nil)[0])
	}
	return ""
}

// pinAsManagers is pin for a name and a version as version managers spell them.
func (f *folder) pinAsManagers(file, name, version string) {
	if name = cmp.Or(otherNames[name], name); !slices.Contains(toolchain.Names(), name) {
		f.passOver(file, "%.80q is no toolchain; `packages` or `install` can give it", name)
		return
	}
	version = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(version, "prefix:"), "v"), ".x")
	switch codeName := strings.ToLower(strings.TrimPrefix(version, "lts/")); {
	case name == "node" && nodeCodeNames[codeName] != "":
		version = nodeCodeNames[codeName]
	case name == "node" && slices.Contains([]string{"*", "lts", "node", "stable", "latest"}, codeName):
		version = nodeSeries[0]
	case slices.Contains([]string{"", "latest", "system", "lts"}, version):
		f.need(name)
		f.found(file, "%s", name)
		return
	case name == "java": // as in temurin-21.0.2+13
		version = series(strings.TrimLeft(version, "abcdefghijklmnopqrstuvwxyz-"), 1)
	}
	f.pin(file, name, version)
}

func (f *folder) readRustToolchain(file string) {
	if lines := wordsByLine(f.read(file)); len(lines) == 1 && len(lines[0]) == 1 && isPlain(lines[0][0]) {
		f.pin(file, "rust", lines[0][0])
		return
	}
	settings, _ := decode[struct {
		Toolchain struct {
			Channel             string
			Components, Targets []string
		}
	}](f, file, toml.Unmarshal)
	if settings.Toolchain.Channel != "" {
		f.pin(file, "rust", settings.Toolchain.Channel)
	}
	for _, part := range slices.Concat(settings.Toolchain.Components, settings.Toolchain.Targets) {
		if part != "clippy" && part != "rustfmt" {
			f.passOver(file, "%.80s, which a sandbox has only if the host's Rust does", part)
		}
	}
}
