package objstore

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
)

// directory keeps each object as a file. A lock makes Put's condition atomic.
type directory string

// uploadInfix follows the key in the name of a file that is being written.
const uploadInfix = ".upload-"

func (d directory) path(key string) string { return filepath.Join(string(d), key) }

func (d directory) Open(_ context.Context, key string) (io.ReadCloser, error) {
	f, err := os.Open(d.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		// Only the remote's own directory is ever created, never its parent, so an unmounted
		// drive is not mistaken for an empty remote.
		if _, err := os.Stat(filepath.Dir(string(d))); err != nil {
			return nil, hint.With(fmt.Errorf("%w %s: %s does not exist", ErrUnreachable, d, filepath.Dir(string(d))), "mount or create it")
		}
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, hint.With(err, "the remote must be a directory that you can read and write")
	}
	return f, nil
}

func (d directory) Read(ctx context.Context, key string) ([]byte, Version, error) {
	f, err := d.Open(ctx, key)
	if err != nil {
		return nil, Absent, err
	}
	defer f.Close()
	data, err := readSmall(f, d.path(key))
	return data, Version(fmt.Sprintf("%x", sha256.Sum256(data))), err
}

func (d directory) Put(ctx context.Context, key string, body io.ReadSeeker, was Version) error {
	if err := makeDirs(filepath.Dir(d.path(key))); err != nil {
		return err
	}
	sweepUploads(filepath.Dir(d.path(key)))
	f, err := os.OpenFile(d.path(key+uploadInfix+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = io.Copy(f, body)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if was != Any {
		lock, err := d.lock(ctx)
		if err != nil {
			return err
		}
		defer lock.Close()
		if _, now, err := d.Read(ctx, key); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		} else if now != was {
			return rejected{ErrChanged}
		}
	}
	return durable.Rename(f.Name(), d.path(key))
}

// lock opens the lock file for writing, which NFS requires. Its mode leaves it to
// the umask who may share the directory.
func (d directory) lock(ctx context.Context) (*os.File, error) {
	f, err := os.OpenFile(d.path(".lock"), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if err := flock.WaitFile(ctx, f, flock.Exclusive); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// makeDirs is os.MkdirAll that also syncs the new directories to disk.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return durable.Sync(filepath.Dir(dir))
}

// sweepUploads removes the temporary files that killed writers left behind.
func sweepUploads(dir string) {
	files, _ := os.ReadDir(dir)
	for _, f := range files {
		if info, err := f.Info(); err == nil && strings.Contains(f.Name(), uploadInfix) && time.Since(info.ModTime()) > 24*time.Hour {
			_ = os.Remove(filepath.Join(dir, f.Name()))
		}
	}
}

func (d directory) List(_ context.Context, dir string) ([]Object, error) {
	var objects []Object
	err := fs.WalkDir(os.DirFS(string(d)), filepath.Clean(dir), func(key string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() {
			if info, err = entry.Info(); err == nil {
				objects = append(objects, Object{key, info.Size(), time.Since(info.ModTime())})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return objects, err
}

func (d directory) Delete(_ context.Context, key string) error {
	if err := os.Remove(d.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d directory) Traits() Traits { return Traits{Server: "filesystem"} }
