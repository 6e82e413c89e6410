package devcontainer

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Most keys of a Compose service have a short form and a long one. These types take both.

type composeBuild struct {
	Context    string      `yaml:"context"`
	Dockerfile string      `yaml:"dockerfile"`
	Target     string      `yaml:"target"`
	Args       assignments `yaml:"args"`

	Others map[string]yaml.Node `yaml:",inline"`
}

func (b *composeBuild) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return node.Decode(&b.Context)
	}
	type long composeBuild
	return node.Decode((*long)(b))
}

// assignments are variables. One without a value takes that of .env.
type assignments map[string]*string

func (a *assignments) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode {
		return node.Decode((*map[string]*string)(a))
	}
	var entries []string
	err := node.Decode(&entries)
	*a = assignments{}
	for _, entry := range entries {
		name, value, hasValue := strings.Cut(entry, "=")
		if (*a)[name] = nil; hasValue {
			(*a)[name] = &value
		}
	}
	return err
}

func (a assignments) resolve(known map[string]string) map[string]string {
	values := map[string]string{}
	for name, value := range a {
		if value != nil {
			values[name] = *value
		} else if value, isKnown := known[name]; isKnown {
			values[name] = value
		}
	}
	return values
}

type envFiles []envFile

func (e *envFiles) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*e = envFiles{{Path: node.Value}}
		return nil
	}
	return node.Decode((*[]envFile)(e))
}

type envFile struct {
	Path     string `yaml:"path"`
	Required *bool  `yaml:"required"`
}

func (e *envFile) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return node.Decode(&e.Path)
	}
	type long envFile
	return node.Decode((*long)(e))
}

type volume struct {
	Source string `yaml:"source"`
	Target string `yaml:"target"`
}

func (v *volume) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		type long volume
		return node.Decode((*long)(v))
	}
	if parts := strings.Split(node.Value, ":"); len(parts) > 1 {
		v.Source, v.Target = parts[0], parts[1]
	} else {
		v.Target = node.Value
	}
	return nil
}

// published is a port in the short form, [[ADDRESS:]HOST:]CONTAINER[/PROTOCOL].
type published string

func (p *published) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*p = published(node.Value)
		return nil
	}
	var long struct {
		HostIP    string `yaml:"host_ip"`
		Published string `yaml:"published"`
		Target    string `yaml:"target"`
		Protocol  string `yaml:"protocol"`
	}
	err := node.Decode(&long)
	*p = published(strings.Trim(long.HostIP+":"+long.Published+":"+long.Target+"/"+long.Protocol, ":/"))
	return err
}

type dependencies map[string]dependency

type dependency struct {
	Condition string `yaml:"condition"`
}

func (d *dependencies) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.SequenceNode {
		return node.Decode((*map[string]dependency)(d))
	}
	var names []string
	err := node.Decode(&names)
	*d = dependencies{}
	for _, name := range names {
		(*d)[name] = dependency{}
	}
	return err
}
