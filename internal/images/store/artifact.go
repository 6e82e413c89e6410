package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/sparse"
)

const (
	manifestName    = "manifest.json"
	manifestVersion = 1
)

// Artifact is a directory of files that never change.
type Artifact struct {
	Dir string `json:"-"`

	Version int    `json:"version"`
	Name    string `json:"name"`
	// Digest is a hash of the name and of the fields below, except Created.
	Digest string `json:"digest"`
	// Recipe and Source identify how the artifact was made, and from what.
	Recipe      string    `json:"recipe"`
	Source      string    `json:"source"`
	Description string    `json:"description"`
	Files       []File    `json:"files"`
	Created     time.Time `json:"created"`
}

// File is one file of an artifact.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Hash is the SHA-256 of the nonzero blocks, each preceded by its offset. Zeros are skipped
	// because a template has gigabytes of holes.
	Hash string `json:"hash"`
}

func hash(path string) (string, error) {
	h := sha256.New()
	err := sparse.Hash(h, path)
	return hex.EncodeToString(h.Sum(nil)), err
}

// Load reads the artifact in dir, and checks that its files have their sizes.
func Load(dir string) (Artifact, error) {
	a, err := durable.ReadJSON[Artifact](filepath.Join(dir, manifestName), manifestVersion)
	if err != nil {
		return Artifact{}, err
	}
	a.Dir = dir
	for _, f := range a.Files {
		if info, err := os.Stat(a.Path(f.Path)); err != nil || info.Size() != f.Size {
			return Artifact{}, fmt.Errorf("%s is damaged", a.Path(f.Path))
		}
	}
	return a, nil
}

// Path returns the full path of one of a's files.
func (a Artifact) Path(name string) string { return filepath.Join(a.Dir, name) }

// Size returns the space that a's files take.
func (a Artifact) Size() (total int64) {
	for _, f := range a.Files {
		if info, err := os.Stat(a.Path(f.Path)); err == nil {
			total += sparse.Allocated(info)
		}
	}
	return total
}

// Touched reports whether a file has been written to since a was made. Unlike Verify, it is quick
// enough to run on every start.
func (a Artifact) Touched() bool {
	return slices.ContainsFunc(a.Files, func(f File) bool {
		info, err := os.Stat(a.Path(f.Path))
		return err != nil || info.ModTime().After(a.Created)
	})
}

// Verify reads all of a, and checks it against its hashes.
func (a Artifact) Verify() error {
	for _, f := range a.Files {
		if sum, err := hash(a.Path(f.Path)); err != nil || sum != f.Hash {
			return cmp.Or(err, fmt.Errorf("%s is damaged", a.Path(f.Path)))
		}
	}
	return nil
}

// seal lists the files in a.Dir, makes them read-only and durable, and writes the manifest.
func (a *Artifact) seal() error {
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q %q %q\n", a.Name, a.Recipe, a.Source, a.Description)
	err := fs.WalkDir(os.DirFS(a.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if !entry.IsDir() {
			info, err := entry.Info()
			if err != nil {
				return err
			}
			sum, err := hash(a.Path(name))
			if err := errors.Join(err, os.Chmod(a.Path(name), info.Mode()&0o111|0o444)); err != nil {
				return err
			}
			a.Files = append(a.Files, File{name, info.Size(), sum})
			_, _ = fmt.Fprintf(digest, "%q %d %s\n", name, info.Size(), sum)
		}
		return durable.Sync(a.Path(name))
	})
	if err != nil {
		return err
	}
	a.Version, a.Digest, a.Created = manifestVersion, hex.EncodeToString(digest.Sum(nil)), time.Now().UTC()
	return durable.WriteJSON(a.Path(manifestName), a)
}

// Pin makes dir a copy of a by hard links, which takes no space and outlives the cache. If dir
// cannot link to the cache, it links to one real copy in the directory copies. The caller makes
// sure that nothing else writes to dir.
func (a Artifact) Pin(dir, copies string) (Artifact, error) {
	staging := dir + ".new"
	defer os.RemoveAll(staging)
	pinned, err := a.replicate(staging, os.Link)
	if errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.EPERM) {
		if a, err = a.copyOnce(copies); err == nil {
			pinned, err = a.replicate(staging, os.Link)
		}
	}
	if err != nil {
		return Artifact{}, err
	}
	pinned.Dir = dir
	// Exchange atomically, so that a kill leaves either the old pin or the new.
	if unix.Renameat2(unix.AT_FDCWD, staging, unix.AT_FDCWD, dir, unix.RENAME_EXCHANGE) == nil {
		return pinned, nil
	}
	// There is no old pin, or the filesystem cannot exchange.
	return pinned, errors.Join(os.RemoveAll(dir), os.Rename(staging, dir))
}

func (a Artifact) copyOnce(copies string) (Artifact, error) {
	dir := filepath.Join(copies, a.Digest)
	if copied, err := Load(dir); err == nil {
		return copied, nil
	}
	if err := os.MkdirAll(copies, 0o700); err != nil {
		return Artifact{}, err
	}
	staging, err := os.MkdirTemp(copies, "new-")
	if err != nil {
		return Artifact{}, err
	}
	defer os.RemoveAll(staging)
	if _, err := a.replicate(staging, sparse.Copy); err != nil {
		return Artifact{}, err
	}
	return publish(staging, dir)
}

// publish renames a finished artifact to dir, unless an intact one is already there.
func publish(staging, dir string) (Artifact, error) {
	if durable.Rename(staging, dir) == nil {
		return Load(dir)
	}
	if there, err := Load(dir); err == nil && there.Verify() == nil {
		return there, nil
	}
	if err := errors.Join(os.RemoveAll(dir), durable.Rename(staging, dir)); err != nil {
		return Artifact{}, err
	}
	return Load(dir)
}

func (a Artifact) replicate(dir string, transfer func(from, to string) error) (Artifact, error) {
	if err := os.RemoveAll(dir); err != nil {
		return Artifact{}, err
	}
	replica, made := a, ""
	replica.Dir = dir
	for _, f := range append([]File{{Path: manifestName}}, a.Files...) {
		if parent := filepath.Dir(replica.Path(f.Path)); parent != made {
			if err := os.MkdirAll(parent, 0o700); err != nil {
				return Artifact{}, err
			}
			made = parent
		}
		if err := transfer(a.Path(f.Path), replica.Path(f.Path)); err != nil {
			return Artifact{}, err
		}
	}
	return replica, nil
}
