package mirrors

import (
	"cmp"
	"encoding/xml"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/sandbox/sandbox/internal/config"
)

// system is the host or an image. Its tools' files are read, and nothing of it is run.
type system struct {
	// layers are searched in order, so the topmost comes first.
	layers []fs.FS
	env    config.Env
}

const (
	maxSettingsSize = 1 << 20
	maxProgramSize  = 256 << 20
)

// read returns a regular file of at most limit bytes, or else nothing.
func (s system) read(name string, limit int64) []byte {
	if !path.IsAbs(name) {
		return nil
	}
	name = path.Clean(name)[1:]
	for _, layer := range s.layers {
		info, err := fs.Stat(layer, name)
		if err != nil {
			continue
		}
		if !info.Mode().IsRegular() || info.Size() > limit {
			return nil // which includes a whiteout
		}
		file, err := layer.Open(name)
		if err != nil {
			return nil
		}
		data := make([]byte, info.Size())
		n, _ := io.ReadFull(file, data)
		_ = file.Close()
		return data[:n]
	}
	return nil
}

func (s system) text(name string) string { return string(s.read(name, maxSettingsSize)) }

// glob returns the files that match absolute patterns, in the patterns' order.
func (s system) glob(patterns ...string) (names []string) {
	for _, pattern := range patterns {
		for _, layer := range s.layers {
			matches, _ := fs.Glob(layer, strings.TrimPrefix(path.Clean(pattern), "/"))
			for _, match := range matches {
				if path.IsAbs(pattern) && !slices.Contains(names, "/"+match) {
					names = append(names, "/"+match)
				}
			}
		}
	}
	return names
}

// home returns the directory that a variable names, or else one below HOME.
func (s system) home(variable, belowHome string) string {
	return cmp.Or(s.env.Get(variable), s.env.Get("HOME")+"/"+belowHome)
}

// addTools adds the settings that set lacks: first what the tools are configured with, then their defaults.
func (s system) addTools(set Set) {
	add := func(key, value string) {
		if _, known := set[key]; !known && strings.TrimSpace(value) != "" {
			set.put(key, strings.TrimSpace(value))
		}
	}
	for _, setting := range settings {
		if setting.variable {
			add(setting.key, cmp.Or(s.env.Get(setting.key), s.env.Get(strings.ToUpper(setting.key))))
		}
	}
	index, extra := s.uvIndexes()
	add(uvIndex, cmp.Or(s.env.Get("UV_INDEX_URL"), index))
	add(uvExtra, cmp.Or(s.env.Get("UV_EXTRA_INDEX_URL"), strings.Join(extra, " ")))
	add(cargoMirror, s.cargoReplacement())
	add(mavenMirror, s.mavenMirror())
	if _, known := set[pipFiles]; !known && set[pipIndex] != "" {
		set[pipFiles] = "" // only the default index has that host
	}
	for _, d := range toolDefaults {
		if _, known := set[d.key]; !known {
			add(d.key, s.findDefault(d))
		}
	}
}

// settingsFiles lists the files that addTools reads the user's settings from.
func (s system) settingsFiles() []string {
	return slices.Concat(s.uvFiles(), s.cargoFiles(), s.mavenFiles())
}

func (s system) uvFiles() []string {
	return []string{s.env.Get("UV_CONFIG_FILE"), s.home("XDG_CONFIG_HOME", ".config") + "/uv/uv.toml", "/etc/uv/uv.toml"}
}

func (s system) uvIndexes() (main string, extra []string) {
	for _, name := range s.uvFiles() {
		var file struct {
			Main  string   `toml:"index-url"`
			Extra []string `toml:"extra-index-url"`
			Index []struct {
				URL               string
				Default, Explicit bool
			}
		}
		if toml.Unmarshal(s.read(name, maxSettingsSize), &file) != nil {
			continue
		}
		for _, index := range file.Index {
			switch {
			case index.Default:
				main = cmp.Or(main, index.URL)
			case !index.Explicit:
				extra = append(extra, index.URL)
			}
		}
		main, extra = cmp.Or(main, file.Main), append(extra, file.Extra...)
	}
	return main, extra
}

func (s system) cargoFiles() []string {
	dir := s.home("CARGO_HOME", ".cargo")
	return []string{dir + "/config", dir + "/config.toml"}
}

// cargoReplacement returns the sparse index that replaces cargo's default registry, if one does.
func (s system) cargoReplacement() string {
	var file struct {
		Source map[string]struct {
			Registry    string
			ReplaceWith string `toml:"replace-with"`
		}
		Registries map[string]struct{ Index string }
	}
	names := s.cargoFiles()
	if toml.Unmarshal([]byte(cmp.Or(s.text(names[0]), s.text(names[1]))), &file) != nil {
		return ""
	}
	name := "crates-io"
	for range len(file.Source) { // which ends a cycle too
		name = cmp.Or(file.Source[name].ReplaceWith, name)
	}
	if index, isSparse := strings.CutPrefix(cmp.Or(file.Source[name].Registry, file.Registries[name].Index), "sparse+"); isSparse {
		return index
	}
	return ""
}

func (s system) mavenFiles() []string {
	return []string{s.env.Get("HOME") + "/.m2/settings.xml", s.env.Get("MAVEN_HOME") + "/conf/settings.xml", "/etc/maven/settings.xml"}
}

// mavenMirror returns the mirror of Maven's central repository, if there is one. As in Maven, one
// that names the repository alone comes before one that matches it.
func (s system) mavenMirror() (found string) {
	for _, name := range s.mavenFiles() {
		var file struct {
			Mirrors []struct {
				Of      string `xml:"mirrorOf"`
				URL     string `xml:"url"`
				Blocked bool   `xml:"blocked"`
			} `xml:"mirrors>mirror"`
		}
		decoder := xml.NewDecoder(strings.NewReader(s.text(name)))
		decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil } // a URL is ASCII
		_ = decoder.Decode(&file)                                                                        // the mirrors before a fault still count
		for _, m := range file.Mirrors {
			of := strings.Fields(strings.ReplaceAll(m.Of, ",", " "))
			isCentral := func(id string) bool { return id == "central" || id == "*" || id == "external:*" }
			switch {
			case m.Blocked || strings.Contains(m.URL, "${") || slices.Contains(of, "!central"):
			case slices.Equal(of, []string{"central"}):
				return m.URL
			case slices.ContainsFunc(of, isCentral):
				found = cmp.Or(found, m.URL)
			}
		}
	}
	return found
}

// repositories returns the URLs in the files of apt's or apk's sources that are switched on.
func (s system) repositories(patterns ...string) (found []string) {
	for _, name := range s.glob(patterns...) {
		for paragraph := range strings.SplitSeq(strings.ReplaceAll(s.text(name), "\r", ""), "\n\n") {
			var inParagraph []string
			isEnabled := true
			for line := range strings.Lines(paragraph) {
				line, _, _ = strings.Cut(line, "#")
				isEnabled = isEnabled && !strings.EqualFold(strings.Join(strings.Fields(line), ""), "enabled:no")
				inParagraph = append(inParagraph, urls().FindAllString(line, -1)...)
			}
			if isEnabled {
				found = append(found, inParagraph...)
			}
		}
	}
	return found
}

var aptFiles = []string{"/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list.d/*.sources"}
