package harness

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
)

const (
	// versionCacheTTL is how long the latest version is cached before the registry is asked again.
	versionCacheTTL = 24 * time.Hour
	// These are on the disk of a harness with an interpreter.
	runtimeDir, launcherFile = ".runtime", ".launch"
	versionTimeout           = 15 * time.Second
)

// Disk returns the recipe of the harness's read-only disk. The disk holds the host's installation
// if that is native and whole, and otherwise the vendor's npm package.
func (p Preset) Disk(ctx context.Context, env config.Env, library *images.Library) (store.Recipe, error) {
	if p.Python != nil {
		return p.wheelsDisk(ctx, env, library)
	}
	program := p.installed(env)
	if folder := p.folderOf(program); folder != "" {
		return p.hostDisk(library, folder, path.Dir(p.Manifest))
	}
	if program != "" && p.Manifest == "" {
		return p.hostDisk(library, program, p.program())
	}
	version, err := p.version(ctx, library.Store, func(ctx context.Context) (string, error) {
		return npm(ctx, env, "view", "--fetch-retries=0", "--", p.Package, "version")
	})
	if err != nil && program != "" {
		return p.hostDisk(library, program, p.program()) // an older release was one program
	}
	if err != nil {
		err = unavailableError{fmt.Errorf("%s is not installed as one native program, and %w", p.Command, err)}
		return store.Recipe{}, hint.With(err, "install %s, or an npm that reaches its registry; or use --agent none", p.Command)
	}
	if p.Variant != "" {
		version += "-" + p.Variant
	}
	return library.ReadOnlyDisk(p.Package, strings.TrimSpace(version+" "+p.Runtime.Package), func(ctx context.Context, tree *rootfs.Tree) error {
		if err := unpack(ctx, env, library.Store, p.Package+"@"+version, p.Program, tree, ""); err != nil || p.Runtime.Package == "" {
			return err
		}
		if err := unpack(ctx, env, library.Store, p.Runtime.Package, p.Runtime.Program, tree, runtimeDir); err != nil {
			return err
		}
		// Presets that name the same packages share the disk, so this finds its own place.
		script := fmt.Sprintf("#!/bin/sh\ndir=$(dirname \"$(readlink -f \"$0\")\")\nexec \"$dir\"/%q \"$dir\"/%q \"$@\"\n", path.Join(runtimeDir, p.Runtime.Program), p.Program)
		return tree.Add(&tar.Header{Name: launcherFile, Typeflag: tar.TypeReg, Mode: 0o755, Size: int64(len(script))}, strings.NewReader(script))
	}), nil
}

// unavailableError matches fs.ErrNotExist, so that a sandbox keeps the disk that it already has.
type unavailableError struct{ error }

func (e unavailableError) Unwrap() []error { return []error{e.error, fs.ErrNotExist} }

// version returns the package version to use. Offline it falls back on the last known one, so that
// a sandbox still starts.
func (p Preset) version(ctx context.Context, cache store.Store, askLatest func(context.Context) (string, error)) (string, error) {
	if p.Package == "" {
		return "", errors.New("its preset names no package to fetch")
	}
	if p.Version != "" {
		return p.Version, nil
	}
	file := cache.Scratch(strings.ReplaceAll(p.Package, "/", "-") + ".latest")
	known, _ := os.ReadFile(file)
	if info, err := os.Stat(file); err == nil && time.Since(info.ModTime()) < versionCacheTTL {
		return string(known), nil
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	latest, err := askLatest(ctx)
	if latest = cmp.Or(latest, string(known)); latest == "" {
		return "", fmt.Errorf("its package cannot be fetched: %w", cmp.Or(err, errors.New("the registry names no version")))
	}
	if os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		_ = durable.WriteFile(file, []byte(latest), 0o600) // on failure, the registry is asked again
	}
	return latest, nil
}

// unpack leaves the download to npm, which knows the user's registry and its
// login, and checks the package's hash. No script of the package runs.
func unpack(ctx context.Context, env config.Env, cache store.Store, spec, program string, tree *rootfs.Tree, into string) error {
	dir, err := os.MkdirTemp(cache.Scratch(""), "npm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	name, err := npm(ctx, env, "pack", "--ignore-scripts", "--cache", dir, "--pack-destination", dir, "--", spec)
	if err != nil {
		return hint.With(err, "check that `npm view %s` works", spec)
	}
	f, err := os.Open(filepath.Join(dir, filepath.Base(name)))
	if err != nil {
		return err
	}
	defer f.Close()
	plain, err := gzip.NewReader(f)
	if err != nil {
		return err
	}
	err = rootfs.WalkTar(tar.NewReader(plain), func(header *tar.Header, content io.Reader) error {
		if header.Typeflag != tar.TypeReg {
			return nil
		}
		_, name, _ := strings.Cut(header.Name, "/")
		return tree.Add(&tar.Header{Name: path.Join(into, name), Typeflag: tar.TypeReg, Mode: 0o644 | header.Mode&0o111, Size: header.Size}, content)
	})
	if err != nil {
		return err
	}
	if _, err := tree.Open(path.Join(into, program)); err != nil {
		return hint.With(fmt.Errorf("%s has no %s", spec, program), "set `program` or `version` in a preset of your own")
	}
	return nil
}

func npm(ctx context.Context, env config.Env, args ...string) (string, error) {
	return output("npm "+args[0], env.Command(ctx, "npm", append([]string{"--no-update-notifier", "--logs-max=0", "--loglevel=error"}, args...)...))
}

// output runs cmd, which an error calls title.
func output(title string, cmd *exec.Cmd) (string, error) {
	text, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", hint.WithDetail(fmt.Errorf("%s: %w", title, err), string(failed.Stderr))
	}
	return strings.TrimSpace(string(text)), err
}
