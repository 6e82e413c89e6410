// Package devcontainer reads a project's devcontainer.json, with the Compose files and the Features
// that it names, and says what those mean for a sandbox. It reads only inside the project, runs
// nothing, and uses no network.
package devcontainer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// FileName is the name of the file, and the source of the settings that it gives.
const FileName = "devcontainer.json"

// workspace is where a guest has the project.
const workspace = "/workspace"

// Config is a devcontainer.json with its variables filled in. Its paths start at the project.
type Config struct {
	// Path is the file itself.
	Path string
	// Image is a reference to an image. It is "" if Dockerfile has a Path.
	Image      string
	Dockerfile spec.Dockerfile
	// Features are those to install, sorted by reference. InstallOrder names some to install first.
	Features     []FeatureRequest
	InstallOrder []string
	// NeedsDocker says that it has a Feature for Docker, or other services.
	NeedsDocker bool
	Ports       []spec.Port
	// CPUs and RAM are the least that it asks for, or 0.
	CPUs int
	RAM  spec.Size
	Metadata

	// Guarded has all that the user must agree to, as JSON by key. It names the host's variables, and lacks their values.
	Guarded map[string]string
	// EnvFiles are the files whose values it passes on, which must be among those that a guest may see.
	EnvFiles []string
	// Unsupported says for people what has no effect.
	Unsupported []string

	project string
	folder  folder
	compose *composition
	// ofHost has the host's variables that the file reads.
	ofHost map[string]string
	// locked has the lockfile's digests, by reference.
	locked map[string]string
}

// folder says where a container would have had the project.
type folder struct {
	// link is the path that stands for the project's top, and dir is the guest's folder in which commands start.
	link, dir string
}

// Find returns the project's devcontainer.json files, with the one to prefer first.
func Find(project string) (found []string) {
	candidates := []string{".devcontainer/" + FileName, "." + FileName}
	folders, _ := os.ReadDir(filepath.Join(project, ".devcontainer"))
	for _, entry := range folders {
		candidates = append(candidates, path.Join(".devcontainer", entry.Name(), FileName))
	}
	for _, name := range candidates {
		if info, err := os.Stat(filepath.Join(project, name)); err == nil && info.Mode().IsRegular() {
			found = append(found, name)
		}
	}
	return found
}

// Load reads the file name of project, which is absolute and has no link in it. getenv returns the host's variables.
func Load(project, name string, getenv func(string) string) (*Config, error) {
	c := &Config{project: project, Guarded: map[string]string{}}
	var err error
	if c.Path, err = c.inProject(".", name); err != nil {
		return nil, err
	}
	text, _, err := c.read(c.Path)
	if err != nil {
		return nil, err
	}
	if err := c.parse(text, getenv); err != nil {
		return nil, hint.With(err, "%s", cmp.Or(hint.Of(err), "correct the file"))
	}
	return c, nil
}

func (c *Config) parse(text []byte, getenv func(string) string) error {
	tree, err := parseTree(c.Path, text)
	if err != nil {
		return err
	}
	c.guard(tree)
	vars := &variables{project: c.project, getenv: getenv, used: map[string]string{}}
	// The other keys can refer to the folder, which these decide.
	var doc document
	if err := tree.decode(&doc, vars, hostPathKeys); err != nil {
		return err
	}
	if err := c.chooseImage(doc); err != nil {
		return fmt.Errorf("%s: %w", c.Path, err)
	}
	c.folder = c.findFolder(doc)
	vars.declaredFolder, vars.folder = cmp.Or(doc.WorkspaceFolder, c.folder.link), c.folder.dir
	if err := tree.decode(&doc, vars, otherKeys); err != nil {
		return err
	}
	if c.ofHost = vars.used; len(c.ofHost) > 0 {
		c.Guarded["variables_of_the_host"] = readable(slices.Sorted(maps.Keys(c.ofHost)))
	}
	c.Metadata, c.InstallOrder = doc.Metadata, doc.OverrideFeatureInstallOrder
	c.takeResources(doc)
	err = cmp.Or(c.takeService(doc), c.takePorts(doc), c.takeFeatures(doc.Features), c.checkVariables())
	if err != nil {
		return fmt.Errorf("%s: %w", c.Path, err)
	}
	return nil
}

// guard notes the keys that need trust, and those that are not supported.
func (c *Config) guard(t tree) {
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		if slices.Contains(needlessKeys, key) || isEmpty(t.values[key]) {
			continue
		}
		c.Guarded[strings.Trim(readable(key), `"`)] = readable(t.values[key])
		if !slices.Contains(hostPathKeys, key) && !slices.Contains(otherKeys, key) {
			c.passOver("%.60s: %s", key, cmp.Or(whyUnsupported(key), "it is not a key of "+FileName))
		}
	}
}

func (c *Config) passOver(format string, args ...any) {
	c.Unsupported = append(c.Unsupported, fmt.Sprintf(format, args...))
}

func (c *Config) chooseImage(doc document) (err error) {
	dockerfile := cmp.Or(doc.Build.Dockerfile, doc.DockerFile)
	if len(doc.Build.Options) > 0 {
		c.passOver("build.options: the builder takes only args and target")
	}
	if len(doc.Build.CacheFrom) > 0 {
		c.passOver("build.cacheFrom: the builder has a cache of its own")
	}
	switch {
	case len(doc.DockerComposeFile) > 0:
		return c.readCompose(doc)
	case dockerfile != "":
		c.Dockerfile = spec.Dockerfile{Target: doc.Build.Target, Args: texts(doc.Build.Args)}
		if c.Dockerfile.Path, err = c.inProject(path.Dir(c.Path), dockerfile); err != nil {
			return err
		}
		if context := cmp.Or(doc.Build.Context, doc.Context); context != "" {
			c.Dockerfile.Context, err = c.inProject(path.Dir(c.Path), context)
		} else {
			c.Dockerfile.Context = path.Dir(c.Dockerfile.Path)
		}
		return err
	case doc.Image == "":
		return hint.With(errors.New("it names no image"), `give it "image", "build" or "dockerComposeFile"`)
	}
	c.Image = doc.Image
	return nil
}

// findFolder works out from the mounts which part of the project workspaceFolder means.
func (c *Config) findFolder(doc document) folder {
	link := c.mountedAt(parseMount(doc.WorkspaceMount))
	if c.compose != nil {
		link = c.compose.projectAt
	}
	link = cmp.Or(link, "/workspaces/"+filepath.Base(c.project))
	declared := path.Join("/", cmp.Or(doc.WorkspaceFolder, link))
	switch {
	case spec.Within(declared, link):
		return folder{link, path.Join(workspace, strings.TrimPrefix(declared, link))}
	case spec.Within(link, declared):
		return folder{link, workspace}
	}
	return folder{declared, workspace}
}

// mountedAt returns where a mount of the host's folder source puts the project, or "".
func (c *Config) mountedAt(source, target string) string {
	below, err := filepath.Rel(source, c.project)
	if err != nil || !filepath.IsLocal(below) || !path.IsAbs(target) {
		return ""
	}
	return path.Join(target, below)
}

// parseMount reads the value of docker's --mount.
func parseMount(text string) (source, target string) {
	for field := range strings.SplitSeq(text, ",") {
		switch key, value, _ := strings.Cut(strings.TrimSpace(field), "="); key {
		case "source", "src":
			source = value
		case "target", "dst", "destination":
			target = value
		}
	}
	return source, target
}

func (c *Config) takeResources(doc document) {
	needs := doc.HostRequirements
	cpus, err := needs.CPUs.Float64()
	if err == nil {
		c.CPUs = int(math.Ceil(max(0, min(cpus, math.MaxInt16))))
	}
	if needs.Memory != "" {
		if c.RAM, err = spec.ParseSize(needs.Memory); err != nil {
			c.passOver("hostRequirements.memory: %v", err)
		}
	}
	if gpu := string(needs.GPU); gpu != "" && gpu != "false" && gpu != `"optional"` {
		c.passOver("hostRequirements.gpu: a sandbox has none")
	}
}

func (c *Config) checkVariables() error {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(c.ContainerEnv)), slices.Sorted(maps.Keys(c.RemoteEnv))) {
		if err := spec.CheckVariable(name); err != nil {
			return fmt.Errorf("the variable %.80q: %w", name, err)
		}
	}
	return nil
}

// Summary says for people what c gives a sandbox.
func (c *Config) Summary() []string {
	all := []string{fmt.Sprintf("%s: %s", c.Path, cmp.Or(c.Dockerfile.Path, c.Image))}
	for _, f := range c.Features {
		all = append(all, "the Feature "+f.Ref)
	}
	if c.compose != nil && len(c.compose.companions) > 0 {
		all = append(all, "the services "+strings.Join(c.compose.companions, ", ")+", which run in the sandbox's Docker")
	} else if c.NeedsDocker {
		all = append(all, "Docker, which the sandbox provides")
	}
	for _, port := range c.Ports {
		all = append(all, fmt.Sprint("the port ", port.Guest))
	}
	return all
}
