package devcontainer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/sandbox/sandbox/internal/spec"
)

// Step is a script for `sh -e`, which starts in the workspace.
type Step struct {
	Title  string `json:"title"`
	Script string `json:"script"`
	AsRoot bool   `json:"as_root,omitempty"`
}

// Lifecycle is all that runs in a sandbox of a devcontainer.
type Lifecycle struct {
	// Install is part of the project's install. Seal follows it where its result is to be kept.
	Install []Step `json:"install,omitempty"`
	Seal    []Step `json:"seal,omitempty"`
	// Prepare, Start and Attach run once after each boot, in this order. Start may take for ever, and Attach is not waited for.
	Prepare []Step `json:"prepare,omitempty"`
	Start   []Step `json:"start,omitempty"`
	Attach  []Step `json:"attach,omitempty"`
}

// doneDir has a mark for each command that is to run only once. It goes with the system at a reset.
const doneDir = "/var/lib/sandbox-devcontainer"

// Lifecycle returns the commands of the image, its Features and the file, in the order that the format gives them.
func (c *Config) Lifecycle(image Image) (l Lifecycle) {
	layers := c.layers(image)
	steps := func(key string, isOnce bool, of func(Metadata) Command) (all []Step) {
		for _, layer := range layers {
			if command := of(layer); command.String() != "" {
				all = append(all, c.step(key, command, image, layers, isOnce))
			}
		}
		return all
	}
	l.Prepare = append([]Step{c.linkStep(image)}, c.compose.startSteps()...)
	l.Install = append(l.Install, steps("onCreateCommand", true, func(m Metadata) Command { return m.OnCreate })...)
	l.Install = append(l.Install, steps("updateContentCommand", false, func(m Metadata) Command { return m.UpdateContent })...)
	l.Install = append(l.Install, steps("postCreateCommand", true, func(m Metadata) Command { return m.PostCreate })...)
	if len(l.Install) > 0 {
		l.Install, l.Seal = append(append([]Step{}, l.Prepare...), l.Install...), c.compose.stopSteps()
	}
	for _, layer := range layers {
		if layer.Entrypoint != "" {
			l.Start = append(l.Start, Step{Title: "entrypoint " + layer.Entrypoint, Script: layer.Entrypoint, AsRoot: true})
		}
	}
	l.Start = append(l.Start, steps("postStartCommand", false, func(m Metadata) Command { return m.PostStart })...)
	l.Attach = steps("postAttachCommand", false, func(m Metadata) Command { return m.PostAttach })
	return l
}

// linkStep makes the paths that a container would have had lead to the guest's.
func (c *Config) linkStep(image Image) Step {
	script := "PATH=$PATH:/usr/bin:/bin; mkdir -p " + doneDir + "; chown " + guestUser + " " + doneDir + "\n"
	if image.Home != "" { // a reset keeps /home as it was
		script += fmt.Sprintf("[ -e %s ] || ln -s %s %[1]s\n", quote(image.Home), guestHome)
	}
	if link := c.folder.link; !spec.Overlap(link, workspace) && !spec.Within(guestHome, link) && link != image.Home {
		// A mount would have hidden what the image has there.
		script += fmt.Sprintf("if [ ! -L %s ]; then mkdir -p %s; [ ! -e %[1]s ] || mv %[1]s %[1]s.image; ln -s %[3]s %[1]s; fi\n", quote(link), quote(path.Dir(link)), workspace)
	}
	return Step{Title: "the workspace's folder", Script: script, AsRoot: true}
}

func (c *Config) step(key string, command Command, image Image, layers []Metadata, isOnce bool) Step {
	probe := ""
	for _, layer := range layers {
		probe = cmp.Or(layer.UserEnvProbe, probe)
	}
	env := map[string]string{}
	for _, entry := range image.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	env["HOME"] = guestHome
	for _, v := range c.Variables(image) {
		if v.Name == "PATH" {
			v.Value = strings.ReplaceAll(v.Value, "$PATH", env["PATH"])
		}
		env[v.Name] = v.Value
	}
	script := command.script(func(text string) string {
		return replaceVariables(text, func(kind, name, fallback string) (string, bool) {
			return cmp.Or(env[name], fallback), kind == "containerEnv"
		})
	})
	run := "/bin/sh -c " + quote(script)
	if probe != "none" {
		run = `"$(command -v bash || echo /bin/sh)" -lc 'exec /bin/sh -c "$0"' ` + quote(script)
	}
	step := Step{Title: key + ": " + c.Mask(command.String()), AsRoot: image.User == "root"}
	if step.AsRoot {
		// With SUDO_UID, git lets root into the repository. The guest's user must be able to go on with what root has made.
		run = fmt.Sprintf("status=0; HOME=%s SUDO_UID=$(id -u %s) %s || status=$?\n", guestHome, guestUser, run) +
			fmt.Sprintf("find %s %s -xdev -user 0 -exec chown -h %s:%[3]s {} + 2>/dev/null || true\n", workspace, guestHome, guestUser) +
			"[ $status = 0 ] || exit $status"
	}
	step.Script = "cd " + quote(c.folder.dir) + "\n" + run
	if isOnce {
		mark := fmt.Sprintf("%s/%.8x", doneDir, sha256.Sum256([]byte(key+script)))
		step.Script = fmt.Sprintf("[ ! -e %s ] || exit 0\n%s\n: >%[1]s", mark, step.Script)
	}
	return step
}

// InstallInputs returns patterns, as in .gitignore, of the files that the install's commands are likely to read:
// the folder of devcontainer.json, and each file that a command names.
func (c *Config) InstallInputs() (patterns []string) {
	if dir := path.Dir(c.Path); dir != "." {
		patterns = append(patterns, "/"+dir)
	}
	words := strings.FieldsFunc(fmt.Sprint(c.OnCreate, " ", c.UpdateContent, " ", c.PostCreate), func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(`"';&|<>()=`, r)
	})
	for _, word := range words {
		if !path.IsAbs(word) {
			word = path.Join(c.folder.dir, word)
		}
		name, isInside := strings.CutPrefix(word, workspace+"/")
		if info, err := os.Lstat(filepath.Join(c.project, name)); isInside && err == nil && info.Mode().IsRegular() {
			patterns = append(patterns, "/"+name)
		}
	}
	return patterns
}
