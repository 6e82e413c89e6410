package sandbox

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/dockerfile"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/workspace"
)

// imageSource is what a sandbox's image is made from.
type imageSource struct {
	// top is the folder at which the paths of dockerfile start: the project, or else the build's context.
	top string
	// dockerfile has no Path for an image that is pulled, which base then names.
	dockerfile spec.Dockerfile
	base       oci.Ref
	// container is nil unless the image is a devcontainer's.
	container *devcontainer.Config
}

// isDockerfile reports whether a resolved reference is to a Dockerfile, rather than to an image.
func isDockerfile(ref oci.Ref) bool {
	info, err := os.Stat(ref.Path())
	return dockerfile.IsNameOf(ref.Path()) && !ref.IsArchive() && (err != nil || !info.IsDir())
}

func findImageSource(r state.Record, file config.File) (imageSource, error) {
	ref := oci.Ref(r.Settings.Image)
	if c := file.Container; c != nil && r.Settings.Sources["image"] == devcontainer.FileName {
		return imageSource{r.Project, c.Dockerfile, ref, c}, nil
	}
	if !isDockerfile(ref) {
		return imageSource{base: ref}, nil
	}
	// A link below the project is left for dockerfile.Open to judge, since a guest may have made it.
	settle := func(path string) string {
		if r.Project != "" && spec.Within(path, r.Project) {
			return path
		}
		return followLinks(path)
	}
	path := filepath.Join(settle(filepath.Dir(ref.Path())), filepath.Base(ref.Path()))
	top := filepath.Dir(path)
	if file.Build.Context != "" {
		top = settle(file.Resolve(file.Build.Context))
	}
	source := imageSource{top: top, dockerfile: spec.Dockerfile{Target: ref.Tag(), Args: file.Build.Args}}
	if r.Project != "" && spec.Within(top, r.Project) {
		source.top = r.Project
	}
	if !spec.Within(path, source.top) {
		return source, hint.With(fmt.Errorf("%s is outside %s", path, source.top), "move it there, or change build.context")
	}
	source.dockerfile.Path, _ = filepath.Rel(source.top, path)
	source.dockerfile.Context, _ = filepath.Rel(source.top, top)
	return source, nil
}

func (s imageSource) hasFeatures() bool { return s.container != nil && len(s.container.Features) > 0 }

// origin returns that of r's image. A built image is its project's own, and keeps its name if the project moves.
func (s imageSource) origin(r state.Record, home state.Home) (o images.Origin) {
	if s.container != nil {
		o.Devcontainer = new(s.container.Users())
	}
	owner, what := s.top, s.dockerfile.Path
	if s.top == r.Project {
		owner = r.ProjectID()
	}
	if what != "" || s.hasFeatures() {
		what = cmp.Or(what, s.base.Canonical())
		o.Built = images.BuiltName(filepath.Base(what), string(home), owner, what, s.dockerfile.Target, fmt.Sprint(s.container != nil))
	}
	return o
}

// buildInputs are an imageSource with its files open.
type buildInputs struct {
	imageSource
	files workspace.Export
	// context is nil without a Dockerfile.
	context *dockerfile.Context
	// localFeatures has a tar of each, by its folder.
	localFeatures map[string][]byte
}

// projectFiles returns the rules for what a guest may see of the folder top.
func (m *Manager) projectFiles(r state.Record, file config.File, top string) workspace.Project {
	project := m.at(m.Home.NewThrowaway()).workspace(r, file).Project
	if top != r.Project {
		return workspace.Project{Dir: top, Getenv: project.Getenv, Private: project.Private}
	}
	return project
}

// openInputs returns what the caller must close.
func (m *Manager) openInputs(ctx context.Context, r state.Record, file config.File, source imageSource) (_ *buildInputs, err error) {
	in := &buildInputs{imageSource: source, localFeatures: map[string][]byte{}}
	if _, err := os.Stat(source.top); err != nil {
		return nil, hint.With(err, "correct the path of the Dockerfile")
	}
	if in.files, err = m.projectFiles(r, file, source.top).OpenExport(ctx); err != nil {
		return nil, err
	}
	if source.dockerfile.Path != "" {
		in.context, err = dockerfile.Open(source.top, in.files.Each, source.dockerfile)
	}
	if err == nil && source.container != nil {
		for _, feature := range source.container.Features {
			if folder := feature.Folder(); folder != "" && err == nil {
				in.localFeatures[folder], err = in.packFeature(folder)
			}
		}
	}
	if err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *buildInputs) close() { in.files.Close() }

func (in *buildInputs) packFeature(folder string) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	err := in.files.Each(func(name string) bool { return spec.Within(name, folder) }, func(header *tar.Header, content io.Reader) error {
		if int64(packed.Len())+header.Size > oci.MaxFeatureSize {
			return hint.With(fmt.Errorf("the Feature in %s has more than %v", folder, spec.Size(oci.MaxFeatureSize)), "copy its large files in a Dockerfile")
		}
		// Without its time, a file that was only touched changes no digest.
		plain := &tar.Header{Typeflag: header.Typeflag, Name: strings.TrimPrefix(header.Name, folder+"/"), Linkname: header.Linkname, Mode: header.Mode, Size: header.Size}
		if err := archive.WriteHeader(plain); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	})
	err = cmp.Or(err, archive.Close())
	return packed.Bytes(), err
}

// digest returns images.Inputs.Digest. used is that of the files that the Dockerfile names.
func (in *buildInputs) digest(used string) string {
	parts := []string{used, fmt.Sprintf("%q", in.dockerfile)}
	if c := in.container; c != nil {
		parts = append(parts, fmt.Sprintf("%q %q %q", c.Users(), c.Features, c.InstallOrder))
		for _, feature := range c.Features {
			parts = append(parts, fmt.Sprintf("%x", sha256.Sum256(in.localFeatures[feature.Folder()])))
		}
	}
	return digestOf(parts...)
}

// compare returns the digest of the inputs as they are now, and whether an image with old was built from just those.
func (in *buildInputs) compare(old images.Inputs) (digest string, isSame bool, err error) {
	var used, whole string
	if in.context != nil {
		if used, err = in.context.UsedDigest(); err == nil && old.Context != "" {
			whole, err = in.context.WholeDigest()
		}
	}
	digest = in.digest(used)
	return digest, old == images.Inputs{Digest: digest, Context: whole}, err
}

// checkEnvFiles keeps a Compose file from passing on the values of a file that the guest is not to see.
func (m *Manager) checkEnvFiles(r state.Record, file config.File) error {
	hidden := slices.Clone(file.Container.EnvFiles)
	if len(hidden) == 0 {
		return nil
	}
	files, err := m.projectFiles(r, file, r.Project).OpenExport(context.Background())
	if err != nil {
		return err
	}
	defer files.Close()
	err = files.Each(func(name string) bool { return slices.Contains(hidden, name) }, func(header *tar.Header, _ io.Reader) error {
		hidden = slices.DeleteFunc(hidden, func(name string) bool { return name == header.Name })
		return nil
	})
	if err == nil && len(hidden) > 0 {
		err = fmt.Errorf("the devcontainer's Compose files read %s, which stays out of a sandbox", hidden[0])
		return hint.With(err, "if the guest may see it, add %q to workspace.include in %s", "/"+hidden[0], config.FileName)
	}
	return err
}
