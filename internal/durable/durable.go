// Package durable changes files so that a crash or a kill at any moment leaves
// either the old state or the new one.
package durable

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
)

// WriteFile replaces the file at path with data.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Chmod(perm), f.Sync(), f.Close()); err == nil {
		err = Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// RemoveUnfinished deletes what WriteFile has left in dir when it was killed. Nothing may be writing there.
func RemoveUnfinished(dir string) {
	left, _ := fs.Glob(os.DirFS(dir), ".*.*")
	for _, name := range left {
		_ = os.Remove(filepath.Join(dir, name))
	}
}

// Rename is os.Rename that has reached the disk when it returns.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(filepath.Dir(to))
}

// Sync flushes the file or directory at path.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// WriteJSON replaces the file at path with v, readable by its owner alone.
func WriteJSON[T any](path string, v T) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(path, append(data, '\n'), 0o600)
}

// ErrNewer reports a file that a later release wrote.
var ErrNewer = errcode.NewerFormat.New("written by a newer sandbox")

// CheckVersion refuses, with ErrNewer, what is of a format after newest.
func CheckVersion(what string, version, newest int) error {
	if version <= newest {
		return nil
	}
	return hint.With(fmt.Errorf("%s was %w (format %d; this one reads up to %d)", what, ErrNewer, version, newest), "upgrade sandbox")
}

// ReadJSON reads a JSON object whose "version" is at most newest.
func ReadJSON[T any](path string, newest int) (T, error) {
	var v T
	data, err := os.ReadFile(path)
	if err != nil {
		return v, err
	}
	var format struct {
		Version int `json:"version"`
	}
	if err = json.Unmarshal(data, &format); err == nil {
		if err := CheckVersion(path, format.Version, newest); err != nil {
			return v, err
		}
		err = json.Unmarshal(data, &v)
	}
	if err != nil {
		return v, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return v, nil
}
