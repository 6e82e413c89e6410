// Package projects gives each project a key that does not depend on its path, so that it
// survives a move. It writes nothing into the project itself.
package projects

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
)

// settingsName is the file that makes a plain folder a project.
const settingsName = "sandbox.toml"

const recordVersion = 1

// record is how a project looked when a command last saw it.
type record struct {
	Version int    `json:"version"`
	Key     string `json:"key"`
	Path    string `json:"path"`
	fingerprint
}

// Registry holds the projects that one SANDBOX_HOME knows.
type Registry struct{ Home string }

func (g Registry) dir() string            { return filepath.Join(g.Home, "projects", "known") }
func (g Registry) file(key string) string { return filepath.Join(g.dir(), key+".json") }

// pathLink is a symbolic link to the record of the project last seen at dir. It only saves
// most commands from reading every record.
func (g Registry) pathLink(dir string) string { return filepath.Join(g.dir(), "at-"+FirstKey(dir)) }

// FirstKey is the key of the first project seen at dir. Earlier releases, which identified
// projects by path, stored trust under the same name, so that project inherits what they
// stored.
func FirstKey(dir string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(filepath.Join(dir, settingsName))))
}

// Key returns the key of the project at dir, which is absolute and has no links
// in it. The key is 64 hex digits, and is durable when Key returns.
//
// A project keeps its key when it is renamed or moved, also to another
// filesystem as far as its fingerprint survives that, and when a fresh clone of the same
// origin takes its place. Any other project at its old path gets a new key. So
// does a copy while the original is still there, and each linked work tree.
func (g Registry) Key(dir string) (string, error) { return g.identify(dir, true) }

// Find is Key for a command that stores nothing. For a project without a key, it returns
// FirstKey if no other project has that key, and otherwise "".
func (g Registry) Find(dir string) string {
	key, _ := g.identify(dir, false) // a move that cannot be recorded is noticed again
	return key
}

// Where returns the path at which the project was last seen, or "".
func (g Registry) Where(key string) string {
	r, _ := read(g.file(key))
	return r.Path
}

// Has reports whether the key has a record, even one that cannot be read.
func (g Registry) Has(key string) bool {
	_, err := os.Lstat(g.file(key))
	return err == nil
}

func read(file string) (record, error) { return durable.ReadJSON[record](file, recordVersion) }

func (g Registry) identify(dir string, add bool) (string, error) {
	now := record{Version: recordVersion, Path: dir, fingerprint: fingerprintOf(dir)}
	r, isKnown, isCurrent := g.recognise(now)
	if isCurrent || !isKnown && !add {
		return r.Key, nil
	}
	if err := os.MkdirAll(g.dir(), 0o700); err != nil {
		return r.Key, err
	}
	lock, err := flock.Wait(context.Background(), filepath.Join(g.dir(), "lock"), flock.Exclusive, nil)
	if err != nil {
		return r.Key, err
	}
	defer lock.Close()
	if r, isKnown, isCurrent = g.recognise(now); isCurrent {
		return r.Key, nil
	}
	if r.Key == "" {
		r.Key = FirstKey(rand.Text())
	}
	if err := durable.WriteJSON(g.file(r.Key), r); err != nil && !isKnown {
		return r.Key, err
	}
	_ = os.Remove(g.pathLink(dir))
	_ = os.Symlink(r.Key+".json", g.pathLink(dir))
	return r.Key, nil
}

// recognise returns the record that the observed project should have. isKnown reports that a
// record exists, and isCurrent that it needs no update.
func (g Registry) recognise(now record) (_ record, isKnown, isCurrent bool) {
	old, err := read(g.pathLink(now.Path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// The record is unreadable, so go by the path alone.
		if file, unlinked := os.Readlink(g.pathLink(now.Path)); unlinked == nil {
			now.Key = strings.TrimSuffix(file, ".json")
			return now, true, errors.Is(err, durable.ErrNewer)
		}
	}
	if err == nil && old.Path == now.Path && old.isSameProject(now.fingerprint) {
		return old.updatedTo(now), true, old == old.updatedTo(now)
	}
	if old, found := bestMatch(g.all(), now); found {
		return old.updatedTo(now), true, false
	}
	if !g.Has(FirstKey(now.Path)) {
		now.Key = FirstKey(now.Path)
	}
	return now, false, false
}

// updatedTo returns now with r's key. If the repository has disappeared, it keeps the old
// fingerprint, so that another repository cannot inherit the key by way of an empty folder.
func (r record) updatedTo(now record) record {
	if now.Key = r.Key; !now.IsRepo && r.IsRepo {
		folder := now.Folder
		now.fingerprint = r.fingerprint
		now.Folder = folder
	}
	return now
}

func (g Registry) all() (records []record) {
	entries, _ := os.ReadDir(g.dir())
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		if r, err := read(filepath.Join(g.dir(), entry.Name())); err == nil {
			records = append(records, r)
		}
	}
	return records
}

// bestMatch finds the record of the observed project, trying the strongest evidence first. It
// never reassigns the key of a project that still exists elsewhere.
func bestMatch(records []record, now record) (record, bool) {
	for _, fits := range []func(old record) bool{
		func(old record) bool { return old.Path == now.Path && old.isSameProject(now.fingerprint) },
		func(old record) bool { return old.isSameFolder(now.fingerprint) && !old.isInPlace() },
		func(old record) bool {
			return old.Path == now.Path && (old.isCopiedAs(now.fingerprint) || old.isClonedAs(now.fingerprint)) && !old.isRenamed()
		},
		func(old record) bool { return old.isCopiedAs(now.fingerprint) && !old.isInPlace() && !old.isRenamed() },
	} {
		if at := slices.IndexFunc(records, fits); at >= 0 {
			return records[at], true
		}
	}
	return record{}, false
}

// isInPlace reports whether the project is still where it was last seen.
func (r record) isInPlace() bool {
	_, err := os.Stat(r.Path)
	return err == nil && r.isSameProject(fingerprintOf(r.Path))
}

// isRenamed reports whether the project lies beside its old path, as after `mv app app.old`.
func (r record) isRenamed() bool {
	parent := filepath.Dir(r.Path)
	entries, _ := os.ReadDir(parent)
	return r.Folder != "" && slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		path := filepath.Join(parent, entry.Name())
		return entry.IsDir() && path != r.Path && folderID(path) == r.Folder
	})
}
