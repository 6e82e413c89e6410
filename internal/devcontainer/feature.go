package devcontainer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

const (
	manifestName = "devcontainer-feature.json"
	lockName     = "devcontainer-lock.json"
)

// Options are the values that a Feature is asked for with.
type Options map[string]scalar

// UnmarshalJSON also takes a version alone, and true for no options. false leaves o nil.
func (o *Options) UnmarshalJSON(data []byte) error {
	switch *o = (Options{}); data[0] {
	case 'f':
		*o = nil
	case 't', 'n':
	case '"':
		return json.Unmarshal(fmt.Appendf(nil, `{"version":%s}`, data), (*map[string]scalar)(o))
	default:
		return json.Unmarshal(data, (*map[string]scalar)(o))
	}
	return nil
}

// FeatureRequest asks for a Feature.
type FeatureRequest struct {
	// Ref is a reference into a registry, or "./" and a folder of the project.
	Ref     string
	Options Options
	// Digest, if the lockfile has one, is the version that Ref stands for.
	Digest string
}

// Folder returns the project's folder that the Feature is in, or "" for a registry.
func (r FeatureRequest) Folder() string {
	if folder, isLocal := strings.CutPrefix(r.Ref, "./"); isLocal {
		return folder
	}
	return ""
}

// Pinned returns Ref, with Digest in place of its tag if there is one.
func (r FeatureRequest) Pinned() string {
	if r.Digest == "" {
		return r.Ref
	}
	return withoutVersion(r.Ref) + "@" + r.Digest
}

func withoutVersion(ref string) string {
	if isLocal(ref) {
		return ref
	}
	dir, name := path.Split(ref)
	if at := strings.IndexAny(name, ":@"); at >= 0 {
		name = name[:at]
	}
	return strings.ToLower(dir + name)
}

func isLocal(ref string) bool { return strings.HasPrefix(ref, "./") || strings.HasPrefix(ref, "../") }

// isDockerFeature reports whether a Feature only provides a Docker daemon, whoever has published it.
func isDockerFeature(ref string) bool {
	return !isLocal(ref) && slices.Contains([]string{"docker-in-docker", "docker-outside-of-docker", "docker-from-docker"}, path.Base(withoutVersion(ref)))
}

// manifest is a devcontainer-feature.json.
type manifest struct {
	Metadata
	LegacyIDs []string `json:"legacyIds"`
	Options   map[string]struct {
		Default scalar `json:"default"`
	} `json:"options"`
	DependsOn     map[string]Options `json:"dependsOn"`
	InstallsAfter []string           `json:"installsAfter"`
}

func parseManifest(name string, text []byte) (m manifest, _ error) {
	t, err := parseTree(name, text)
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal([]byte(readable(t.values)), &m); err != nil {
		return m, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

// takeFeatures follows the dependencies of local Features now. A guest can edit those, and the
// host must not go to a registry that the user has not agreed to.
func (c *Config) takeFeatures(asked map[string]Options) error {
	if err := c.addFeatures(asked); err != nil {
		return err
	}
	for i := 0; i < len(c.Features); i++ {
		folder := c.Features[i].Folder()
		if folder == "" {
			continue
		}
		text, _, err := c.read(path.Join(folder, manifestName))
		if err != nil {
			return err
		}
		m, err := parseManifest(path.Join(folder, manifestName), text)
		if err != nil {
			return err
		}
		if len(m.DependsOn) > 0 {
			c.Guarded[fmt.Sprintf("features.%q.dependsOn", folder)] = readable(m.DependsOn)
		}
		if err := c.addFeatures(m.DependsOn); err != nil {
			return err
		}
	}
	slices.SortStableFunc(c.Features, func(a, b FeatureRequest) int { return cmp.Compare(a.Ref, b.Ref) })
	return c.readLockfile()
}

// normalRef returns a local reference as a path from the project's top, and any other as it is.
func (c *Config) normalRef(ref string) (string, error) {
	if !isLocal(ref) {
		return ref, nil
	}
	folder, err := c.inProject(path.Dir(c.Path), ref)
	return "./" + folder, err
}

func (c *Config) addFeatures(asked map[string]Options) error {
	for _, given := range slices.Sorted(maps.Keys(asked)) {
		ref, err := c.normalRef(given)
		switch r := (FeatureRequest{Ref: ref, Options: asked[given]}); {
		case err != nil:
			return err
		case r.Options == nil || slices.ContainsFunc(c.Features, r.equals):
		case isDockerFeature(ref):
			c.NeedsDocker = true
		case !isLocal(ref) && !isInRegistry(ref):
			c.passOver("the Feature %.200s: it is neither in a registry nor in the project", ref)
		case len(c.Features) == maxFeatures:
			return errTooManyFeatures
		default:
			c.Features = append(c.Features, r)
		}
	}
	return nil
}

// isInRegistry is false for a URL, and for the short names that the format once had.
func isInRegistry(ref string) bool {
	host, _, hasPath := strings.Cut(ref, "/")
	return hasPath && !strings.Contains(ref, "://") && (host == "localhost" || strings.ContainsAny(host, ".:")) && !strings.HasPrefix(host, ".")
}

func (r FeatureRequest) equals(other FeatureRequest) bool {
	return r.Ref == other.Ref && maps.Equal(r.Options, other.Options)
}

// readLockfile takes only digests, which cannot lead to another repository.
func (c *Config) readLockfile() error {
	dir, base := path.Split(c.Path)
	name := dir + lockName
	if strings.HasPrefix(base, ".") {
		name = dir + "." + lockName
	}
	text, _, err := c.read(name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(text)) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	var lock struct {
		Features map[string]struct {
			Integrity string `json:"integrity"`
		} `json:"features"`
	}
	if err := json.Unmarshal(text, &lock); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	c.locked = map[string]string{}
	for ref, entry := range lock.Features {
		hex, isDigest := strings.CutPrefix(entry.Integrity, "sha256:")
		if !isDigest || len(hex) != 64 || strings.Trim(hex, "0123456789abcdef") != "" {
			return hint.With(fmt.Errorf("%s has no SHA-256 for %.200s", name, ref), "correct or remove that entry")
		}
		c.locked[ref] = entry.Integrity
	}
	for i, r := range c.Features {
		c.Features[i].Digest = c.locked[r.Ref]
	}
	return nil
}

// Feature is one that has been fetched.
type Feature struct {
	FeatureRequest
	// Archive is a tar of its files.
	Archive []byte

	manifest manifest
}

func newFeature(r FeatureRequest, archive []byte) (*Feature, error) {
	f := &Feature{FeatureRequest: r, Archive: archive}
	var text []byte
	hasScript := false
	for files := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && path.Clean(header.Name) == manifestName {
			text, err = io.ReadAll(io.LimitReader(files, int64(maxFileSize)))
		}
		if err != nil {
			return nil, err
		}
		hasScript = hasScript || path.Clean(header.Name) == "install.sh"
	}
	if text == nil || !hasScript {
		return nil, hint.With(errors.New("it lacks "+manifestName+" or install.sh"), "check the reference, and that git does not ignore those files")
	}
	var err error
	f.manifest, err = parseManifest(manifestName, bytes.TrimPrefix(text, []byte("\ufeff")))
	return f, err
}

// Metadata returns what the Feature adds to that of an image.
func (f *Feature) Metadata() Metadata {
	m := f.manifest.Metadata
	m.ID, m.ContainerEnv, m.RemoteEnv, m.ContainerUser, m.RemoteUser = f.Ref, nil, nil, "", ""
	return m
}
