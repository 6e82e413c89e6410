package devcontainer

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
	"go.yaml.in/yaml/v3"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// The host reads of Compose files only what the sandbox, which takes the place of one service, needs.
// Compose itself reads them in the guest to run the others. Its loader is not used here, since it
// follows paths out of the project, and its schema would add 10 ms to the start of every command.

// composition is the services of all the files.
type composition struct {
	files    []string
	services map[string]*service
	// own is the service that the sandbox is, and companions are those that run in it.
	own        string
	companions []string
	// projectAt is where the own service mounts the project, or "".
	projectAt   string
	environment map[string]scalar
	// forwarded are the ports of companions that are published from the guest.
	forwarded map[string][]uint16
}

type service struct {
	Image       string       `yaml:"image"`
	Build       composeBuild `yaml:"build"`
	User        string       `yaml:"user"`
	Environment assignments  `yaml:"environment"`
	EnvFiles    envFiles     `yaml:"env_file"`
	Volumes     []volume     `yaml:"volumes"`
	Ports       []published  `yaml:"ports"`
	NetworkMode string       `yaml:"network_mode"`
	DependsOn   dependencies `yaml:"depends_on"`
	Profiles    []string     `yaml:"profiles"`

	Others map[string]yaml.Node `yaml:",inline"`
}

// needlessServiceKeys keep a container alive, connect it, or ask for what a VM has anyway.
var needlessServiceKeys = []string{
	"command", "restart", "networks", "container_name", "hostname", "init", "tty", "stdin_open", "privileged", "cap_add", "security_opt", "working_dir", "expose", "labels",
}

func (c *Config) readCompose(doc document) error {
	all := &composition{services: map[string]*service{}, own: doc.Service, forwarded: map[string][]uint16{}}
	c.compose = all
	for _, name := range doc.DockerComposeFile {
		file, err := c.inProject(path.Dir(c.Path), name)
		if err != nil {
			return err
		}
		all.files = append(all.files, file)
	}
	// As in the guest, the host's own variables do not count.
	dir := path.Dir(all.files[0])
	values, err := c.readEnvFile(path.Join(dir, ".env"), nil)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range all.files {
		if err := c.mergeComposeFile(file, values); err != nil {
			return err
		}
	}
	own := all.services[all.own]
	if own == nil {
		return hint.With(fmt.Errorf("the Compose files have no service %.80q", all.own), `set "service" to one of: %.300s`, strings.Join(slices.Sorted(maps.Keys(all.services)), ", "))
	}
	c.takeVolumes(own, dir)
	return cmp.Or(c.takeServiceImage(own, dir), c.takeServiceEnvironment(own, dir, values))
}

// readGuarded is read for a file whose whole content needs trust.
func (c *Config) readGuarded(name string) (text []byte, actual string, err error) {
	if text, actual, err = c.read(name); err == nil {
		c.Guarded[fmt.Sprintf("content.%q", name)] = fmt.Sprintf(`"sha256:%x"`, sha256.Sum256(text))
	}
	return text, actual, err
}

func (c *Config) readEnvFile(name string, known map[string]string) (map[string]string, error) {
	text, actual, err := c.readGuarded(name)
	if err != nil {
		return nil, err
	}
	c.EnvFiles = append(c.EnvFiles, actual)
	values, err := dotenv.UnmarshalBytesWithLookup(text, func(name string) (string, bool) { return known[name], true })
	if err != nil {
		return nil, fmt.Errorf("%s is not a list of NAME=VALUE", name) // the library's wording quotes the file, which may hold secrets
	}
	return values, nil
}

func (c *Config) mergeComposeFile(name string, values map[string]string) error {
	text, _, err := c.readGuarded(name)
	if err != nil {
		return err
	}
	var root yaml.Node
	var file struct {
		Services map[string]service `yaml:"services"`
		Include  yaml.Node          `yaml:"include"`
	}
	if err = yaml.Unmarshal(text, &root); err == nil && !root.IsZero() {
		err = cmp.Or(interpolate(&root, values), root.Decode(&file))
	}
	if err != nil {
		return fmt.Errorf("%s: %.300s", name, strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " "))
	}
	if !file.Include.IsZero() {
		c.passOver("include in %s: name those files in dockerComposeFile to have their services started", name)
	}
	for name, s := range file.Services {
		c.compose.services[name] = cmp.Or(c.compose.services[name], &service{}).with(s)
	}
	return nil
}

func interpolate(node *yaml.Node, values map[string]string) (err error) {
	if node.Tag == "!reset" || node.Tag == "!override" {
		return fmt.Errorf("line %d: the tag %s is not supported", node.Line, node.Tag)
	}
	if node.Kind == yaml.ScalarNode {
		lookUp := func(name string) (value string, isSet bool) { value, isSet = values[name]; return value, isSet }
		if node.Value, err = template.SubstituteWithOptions(node.Value, lookUp, template.WithoutLogging); err != nil {
			return fmt.Errorf("line %d: %w", node.Line, err)
		}
	}
	for _, child := range node.Content {
		err = cmp.Or(err, interpolate(child, values))
	}
	return err
}

// with returns s as a later file's version of it changes it.
func (s *service) with(later service) *service {
	b := &later.Build
	later.Image, later.User, later.NetworkMode = cmp.Or(later.Image, s.Image), cmp.Or(later.User, s.User), cmp.Or(later.NetworkMode, s.NetworkMode)
	b.Context, b.Dockerfile, b.Target = cmp.Or(b.Context, s.Build.Context), cmp.Or(b.Dockerfile, s.Build.Dockerfile), cmp.Or(b.Target, s.Build.Target)
	b.Args, b.Others, later.Environment = merged(s.Build.Args, b.Args), merged(s.Build.Others, b.Others), merged(s.Environment, later.Environment)
	later.DependsOn, later.Others = merged(s.DependsOn, later.DependsOn), merged(s.Others, later.Others)
	later.EnvFiles, later.Volumes = slices.Concat(s.EnvFiles, later.EnvFiles), slices.Concat(s.Volumes, later.Volumes)
	later.Ports, later.Profiles = slices.Concat(s.Ports, later.Ports), slices.Concat(s.Profiles, later.Profiles)
	return &later
}

func merged[M ~map[string]V, V any](older, newer M) M {
	all := M{}
	maps.Copy(all, older)
	maps.Copy(all, newer)
	return all
}

func (c *Config) takeServiceImage(own *service, dir string) (err error) {
	if _, extends := own.Others["extends"]; extends {
		return hint.With(errors.New("`extends` is not supported for the devcontainer's own service"), "write its keys out")
	}
	b := own.Build
	for _, key := range slices.Sorted(maps.Keys(b.Others)) {
		c.passOver("build.%.60s of the service %.80s", key, c.compose.own)
	}
	if b.Context == "" && b.Dockerfile == "" {
		if c.Image = own.Image; c.Image == "" {
			return fmt.Errorf("the service %.80s has neither an image nor a build", c.compose.own)
		}
		c.Guarded["service.image"] = readable(c.Image)
		return nil
	}
	c.Dockerfile = spec.Dockerfile{Target: b.Target, Args: b.Args.resolve(nil)}
	if c.Dockerfile.Context, err = c.inProject(dir, b.Context); err != nil {
		return err
	}
	c.Dockerfile.Path, err = c.inProject(c.Dockerfile.Context, cmp.Or(b.Dockerfile, "Dockerfile"))
	c.Guarded["service.build"] = readable(c.Dockerfile.Path)
	return err
}

func (c *Config) takeServiceEnvironment(own *service, dir string, values map[string]string) error {
	all := map[string]string{}
	for _, file := range own.EnvFiles {
		name, err := c.inProject(dir, file.Path)
		if err != nil {
			return err
		}
		more, err := c.readEnvFile(name, merged(all, values))
		if err != nil && (!errors.Is(err, fs.ErrNotExist) || file.Required == nil || *file.Required) {
			return err
		}
		maps.Copy(all, more)
	}
	c.compose.environment = map[string]scalar{}
	for name, value := range merged(all, own.Environment.resolve(values)) {
		if c.compose.environment[name] = scalar(value); spec.CheckVariable(name) != nil {
			c.passOver("the variable %.60q of the service %.80s: a shell cannot have that name", name, c.compose.own)
		}
	}
	if len(c.Dockerfile.Args) < len(own.Build.Args) {
		c.Dockerfile.Args = own.Build.Args.resolve(values)
	}
	return nil
}

func (c *Config) takeVolumes(own *service, dir string) {
	for _, v := range own.Volumes {
		source := v.Source
		if strings.HasPrefix(source, ".") {
			source = filepath.Join(c.project, dir, source)
		}
		if at := c.mountedAt(source, v.Target); at != "" {
			c.compose.projectAt = at
		} else if strings.HasSuffix(source, "/docker.sock") {
			c.NeedsDocker = true
		} else {
			c.passOver("the volume at %.100s of the service %.80s: that path is on the sandbox's own disk", v.Target, c.compose.own)
		}
	}
}

// takeService takes what is left of the own service, and chooses the companions.
func (c *Config) takeService(doc document) error {
	all := c.compose
	if all == nil {
		return nil
	}
	own := all.services[all.own]
	c.ContainerUser = cmp.Or(c.ContainerUser, own.User)
	for _, key := range slices.Sorted(maps.Keys(own.Others)) {
		if !slices.Contains(needlessServiceKeys, key) && !strings.HasPrefix(key, "x-") {
			c.passOver("%.60s of the service %.80s", key, all.own)
		}
	}
	for _, text := range own.Ports {
		if port, err := spec.ParsePort(strings.TrimSuffix(string(text), "/tcp")); err == nil {
			c.publish(port)
		} else {
			c.passOver("the port %.100s of the service %.80s: it is not a single TCP port", text, all.own)
		}
	}
	if len(c.Ports) > 0 {
		c.Guarded["service.ports"] = readable(c.Ports)
	}
	err := all.chooseCompanions(doc.RunServices)
	c.NeedsDocker = c.NeedsDocker || len(all.companions) > 0
	return err
}
