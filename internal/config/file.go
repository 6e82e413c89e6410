package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// File is a project's sandbox.toml, or the user's config.toml. A zero field was not set.
//
// The keys of spec.Table need nothing here. For the fields below, parsing,
// suggestions and trust follow the tags: a key needs trust unless it is tagged
// `trust:"free"`, and is for a project's file only unless it is tagged `files:"both"` or `files:"user"`.
type File struct {
	Path     string        `toml:"-"` // "" if the project has no file
	Settings spec.Settings `toml:"-"`

	Memory    Memory          `toml:"memory" files:"both"`
	Workspace Workspace       `toml:"workspace"`
	Tools     map[string]Tool `toml:"tools" files:"both"`
	Browser   Browser         `toml:"browser" files:"both"`

	// Packages are Debian's own, and their scripts run only in a builder VM.
	Packages []string `toml:"packages" trust:"free"`
	Setup    []string `toml:"setup"`

	// Devcontainer is the path of a devcontainer.json, whose settings lie below this file's.
	Devcontainer string `toml:"devcontainer"`
	// Container is that file's content, or nil. Inherited are its settings, except for the variables, which depend on the image.
	Container *devcontainer.Config `toml:"-"`
	Inherited spec.Settings        `toml:"-"`
	Build     Build                `toml:"build"`

	// Toolchains are NAME[@VERSION]. They show a guest the host's programs, and so need trust.
	Toolchains []string `toml:"toolchains"`
	// Install are shell commands. InstallInputs are patterns as in .gitignore, of further files that these read.
	Install       []string `toml:"install"`
	InstallInputs []string `toml:"install_inputs"`

	// Volumes and ReadOnlyDisks are written as for --volume and --ro-disk.
	Volumes       []string `toml:"volumes"`
	ReadOnlyDisks []string `toml:"ro_disks"`

	// Notify is a line of shell that the host runs when an agent changes its state.
	Notify string `toml:"notify" files:"user"`
	Serve  Serve  `toml:"serve" files:"user"`

	env Env `toml:"-"`
	// given has the values behind Settings as they were written, by key.
	given map[string][]string `toml:"-"`
}

// Build is the [build] table, for an image that is a Dockerfile.
type Build struct {
	Context string            `toml:"context"` // see File.Resolve
	Args    map[string]string `toml:"args"`
}

// Serve is the [serve] table.
type Serve struct {
	// Templates are container images, by the names that clients give.
	Templates map[string]string `toml:"templates"`
}

// Workspace is the [workspace] table. Its patterns are lines as in .gitignore.
type Workspace struct {
	Hide    []string `toml:"hide"`    // kept out of a sandbox
	Include []string `toml:"include"` // copied in although ignored, secret or hidden
}

// Memory is the [memory] table.
type Memory struct {
	Dir      string `toml:"dir"`      // the vault; see File.Resolve
	Remote   string `toml:"remote"`   // s3://bucket/prefix, or a directory
	Profile  string `toml:"profile"`  // of the AWS configuration
	Endpoint string `toml:"endpoint"` // of an S3-compatible store
}

// Resolve returns the absolute form of a path that f names: "~/" is the user's
// home, and a relative path starts at the project.
func (f File) Resolve(path string) string {
	return f.env.absFrom(filepath.Dir(f.Path), path)
}

// Load returns the settings of project, which may be "", provided that the
// user trusts them.
func (e Env) Load(project string) (File, error) {
	f, err := e.read(project)
	if err == nil {
		err = e.checkTrust(project, f)
	}
	if err != nil {
		return File{}, err
	}
	return f, nil
}

const maxFileSize = spec.MiB

func (e Env) read(project string) (File, error) {
	if project == "" {
		return File{env: e}, nil
	}
	return e.readFile(filepath.Join(project, FileName))
}

func (e Env) readFile(path string) (File, error) {
	// A cloned repository can make this a link to a device that never ends.
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return File{env: e}, nil
	case err != nil:
		return File{}, err
	case !info.Mode().IsRegular() || info.Size() > int64(maxFileSize):
		return File{}, hint.With(fmt.Errorf("%s is not a text file of at most %s", path, maxFileSize), "replace or remove it")
	}
	data, err := ReadText(path)
	if err != nil {
		return File{}, err
	}
	f, err := e.parse(path, data)
	if err == nil && f.Devcontainer != "" {
		err = f.loadDevcontainer()
	}
	return f, err
}
