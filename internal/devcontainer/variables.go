package devcontainer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/spec"
)

// replaceVariables replaces each ${KIND}, ${KIND:NAME} and ${KIND:NAME:DEFAULT} that value knows.
func replaceVariables(text string, value func(kind, name, fallback string) (string, bool)) string {
	var done strings.Builder
	for {
		before, rest, _ := strings.Cut(text, "${")
		inner, after, isClosed := strings.Cut(rest, "}")
		if !isClosed {
			return done.String() + text
		}
		kind, argument, _ := strings.Cut(inner, ":")
		name, fallback, _ := strings.Cut(argument, ":")
		replacement, isKnown := value(kind, name, fallback)
		if !isKnown {
			replacement = "${" + inner + "}"
		}
		done.WriteString(before + replacement)
		text = after
	}
}

// variables are those that are known before there is an image.
type variables struct {
	project string
	getenv  func(string) string
	// folder is where commands start in the guest, and declaredFolder is what the file calls it.
	// They are "" while the keys with paths of the host are read.
	folder, declaredFolder string

	// used are the host's variables that expand has read, and unfilled is a placeholder that it has met.
	used     map[string]string
	unfilled string
}

func (v *variables) expand(text string) string {
	return replaceVariables(text, func(kind, name, fallback string) (string, bool) {
		switch kind {
		case "localEnv", "env":
			if name == "" {
				return "", false
			}
			v.used[name] = v.getenv(name)
			return cmp.Or(v.used[name], fallback), true
		case "localWorkspaceFolder":
			if v.folder != "" {
				return workspace, true // a guest's Docker mounts the guest's folders
			}
			return v.project, true
		case "localWorkspaceFolderBasename":
			return filepath.Base(v.project), true
		case "containerWorkspaceFolder":
			if v.folder == "" {
				return workspace, true
			}
			return v.folder, true
		case "containerWorkspaceFolderBasename":
			if v.folder == "" {
				return filepath.Base(v.project), true
			}
			return path.Base(v.declaredFolder), true
		case "devcontainerId":
			return fmt.Sprintf("%.16x", sha256.Sum256([]byte(v.project))), true
		case "templateOption":
			v.unfilled = "${templateOption:" + name + "}"
		}
		return "", false
	})
}

// expandForImage fills in a text of an image's metadata. Nobody has trusted that, so it gets no variable of the host.
func (c *Config) expandForImage(text string) string {
	v := variables{project: c.project, getenv: func(string) string { return "" }, used: map[string]string{}, folder: c.folder.dir, declaredFolder: c.folder.link}
	return v.expand(text)
}

// Mask returns a text that is to be printed, with the names of the host's variables in place of their values. c may be nil.
func (c *Config) Mask(text string) string {
	const shortest = 8 // a shorter value is no key, and would match by chance
	if c == nil {
		return text
	}
	for _, name := range slices.Sorted(maps.Keys(c.ofHost)) {
		if value := c.ofHost[name]; len(value) >= shortest {
			text = strings.ReplaceAll(text, value, "${localEnv:"+name+"}")
		}
	}
	return text
}

// Variables returns those for every command, over the image's own ENV.
func (c *Config) Variables(image Image) (all []spec.Variable) {
	container, set := map[string]string{}, map[string]string{}
	for _, entry := range image.Env {
		name, value, _ := strings.Cut(entry, "=")
		container[name] = value
	}
	container["HOME"], container["USER"], container["PATH"] = guestHome, guestUser, "$PATH" // which the guest fills in
	fromContainer := func(kind, name, fallback string) (string, bool) {
		if value, isSet := container[name]; isSet {
			return value, kind == "containerEnv"
		}
		return fallback, kind == "containerEnv"
	}
	layers := c.layers(image)
	for _, layer := range layers {
		for _, name := range slices.Sorted(maps.Keys(layer.ContainerEnv)) {
			set[name] = replaceVariables(string(layer.ContainerEnv[name]), fromContainer)
		}
	}
	maps.Copy(container, set)
	for _, layer := range layers {
		for name, value := range layer.RemoteEnv {
			if delete(set, name); value != nil {
				set[name] = replaceVariables(string(*value), fromContainer)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if spec.CheckVariable(name) == nil && !strings.Contains(set[name], "\x00") {
			all = append(all, spec.Variable{Name: name, Value: set[name]})
		}
	}
	return all
}
