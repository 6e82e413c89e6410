package devcontainer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

// MetadataLabel is the label in which an image has the settings of the devcontainer that it was built as.
const MetadataLabel = "devcontainer.metadata"

// The guest's user, who takes the place of the container's.
const (
	guestUser = "agent"
	guestHome = "/home/" + guestUser
)

// Metadata are the keys that an image and a Feature can have as well as devcontainer.json.
type Metadata struct {
	// ID is set for a Feature.
	ID            string             `json:"id,omitempty"`
	ContainerEnv  map[string]scalar  `json:"containerEnv,omitempty"`
	RemoteEnv     map[string]*scalar `json:"remoteEnv,omitempty"`
	ContainerUser string             `json:"containerUser,omitempty"`
	RemoteUser    string             `json:"remoteUser,omitempty"`
	UserEnvProbe  string             `json:"userEnvProbe,omitempty"`

	Entrypoint    string  `json:"entrypoint,omitempty"`
	OnCreate      Command `json:"onCreateCommand,omitzero"`
	UpdateContent Command `json:"updateContentCommand,omitzero"`
	PostCreate    Command `json:"postCreateCommand,omitzero"`
	PostStart     Command `json:"postStartCommand,omitzero"`
	PostAttach    Command `json:"postAttachCommand,omitzero"`

	// These are read only to say that they have no effect.
	Mounts       []json.RawMessage `json:"mounts,omitempty"`
	ForwardPorts list              `json:"forwardPorts,omitempty"`
}

// Image is what an image says of itself.
type Image struct {
	// User is the name that the guest's user had in the image, and Home the folder that is now a link to that user's.
	User string `json:"user"`
	Home string `json:"home,omitempty"`
	// Metadata has the entries of its label, and then those of the Features that were added to it.
	Metadata []Metadata `json:"metadata,omitempty"`
	Env      []string   `json:"-"`
}

// ParseLabel reads the value of MetadataLabel, which may be "".
func ParseLabel(text string) (entries []Metadata, _ error) {
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	if err := json.Unmarshal([]byte(text), &entries); err != nil {
		return nil, fmt.Errorf("its label %s is damaged: %w", MetadataLabel, err)
	}
	return entries, nil
}

// Users are who a container's first process runs as, and who a person works as. Either may be "".
type Users struct {
	Container string `json:"container,omitempty"`
	Remote    string `json:"remote,omitempty"`
}

// Users returns those that the file names.
func (c *Config) Users() Users { return Users{c.ContainerUser, c.RemoteUser} }

// Over completes u from an image's metadata and its USER, and leaves out any group.
func (u Users) Over(metadata []Metadata, imageUser string) Users {
	var of Users
	for _, m := range metadata {
		of = Users{cmp.Or(m.ContainerUser, of.Container), cmp.Or(m.RemoteUser, of.Remote)}
	}
	u.Container, _, _ = strings.Cut(cmp.Or(u.Container, of.Container, imageUser, "root"), ":")
	u.Remote, _, _ = strings.Cut(cmp.Or(u.Remote, of.Remote, u.Container), ":")
	return u
}

// layers returns the image's metadata with its variables filled in, and then the file's own.
func (c *Config) layers(image Image) (all []Metadata) {
	for _, m := range image.Metadata {
		if isDockerFeature(m.ID) {
			continue // the sandbox has a daemon of its own
		}
		var tree any
		var expanded Metadata
		if json.Unmarshal([]byte(readable(m)), &tree) != nil || json.Unmarshal([]byte(readable(mapStrings(tree, c.expandForImage))), &expanded) != nil {
			continue
		}
		if expanded.ID != "" {
			expanded.ContainerEnv = nil // a Feature's are in the image's ENV
		}
		all = append(all, expanded)
	}
	own := c.Metadata
	if c.compose != nil {
		own.ContainerEnv = maps.Clone(c.compose.environment)
		maps.Copy(own.ContainerEnv, c.ContainerEnv)
	}
	return append(all, own)
}

// Unsupported says for people what of the image's metadata has no effect.
func (i Image) Unsupported() (all []string) {
	for _, m := range i.Metadata {
		of := fmt.Sprintf("%.100s", cmp.Or(m.ID, "the image"))
		switch {
		case isDockerFeature(m.ID):
			all = append(all, "the Docker daemon of "+of+": for one, set `docker = true` in sandbox.toml")
		case len(m.Mounts) > 0:
			all = append(all, "the mounts of "+of+": those paths are on the sandbox's own disk")
		}
		if len(m.ForwardPorts) > 0 {
			all = append(all, "the forwardPorts of "+of+": only the project can publish a port")
		}
	}
	return all
}
