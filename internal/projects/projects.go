// Package projects tells projects apart by what they are rather than by where
// they are. It gives each a key, and writes nothing into the project itself.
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
	marks
}

// Registry holds the projects that one SANDBOX_HOME knows.
type Registry struct{ Home string }

func (g Registry) dir() string            { return filepath.Join(g.Home, "projects", "known") }
func (g Registry) file(key string) string { return filepath.Join(g.dir(), key+".json") }

// shortcut is a link to the record of the project that was last seen at dir.
// It only spares most commands from reading every record.
func (g Registry) shortcut(dir string) string { return filepath.Join(g.dir(), "at-"+FirstKey(dir)) }

// FirstKey is the key of the first project that is seen at dir. Releases that
// knew only paths named a project's trust the same, so what they have stored
// for dir belongs to that project.
func FirstKey(dir string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(filepath.Join(dir, settingsName))))
}

// Key returns the key of the project at dir, which is absolute and has no links
// in it. The key is 64 hex digits, and is durable when Key returns.
//
// A project keeps its key when it is renamed or moved, also to another
// filesystem as far as its marks survive that, and when a fresh clone of the same
// origin takes its place. Any other project at its old path gets a new key. So
// does a copy while the original is still there, and each linked work tree.
func (g Registry) Key(dir string) (string, error) { return g.identify(dir, true) }

// Find is Key for a command that stores nothing. For a project that has no key
// yet, it returns FirstKey if no other project has that, and else "".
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
	now := record{Version: recordVersion, Path: dir, marks: marksOf(dir)}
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
	_ = os.Remove(g.shortcut(dir))
	_ = os.Symlink(r.Key+".json", g.shortcut(dir))
	return r.Key, nil
}

// recognise returns the record that the project seen as now should have, and
// says whether it has one, and whether that needs no change.
func (g Registry) recognise(now record) (_ record, isKnown, isCurrent bool) {
	old, err := read(g.shortcut(now.Path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		// Of a record that cannot be read, the path is all that is known.
		if file, unlinked := os.Readlink(g.shortcut(now.Path)); unlinked == nil {
			now.Key = strings.TrimSuffix(file, ".json")
			return now, true, errors.Is(err, durable.ErrNewer)
		}
	}
	if err == nil && old.Path == now.Path && old.isStill(now.marks) {
		return old.seenAs(now), true, old == old.seenAs(now)
	}
	if old, found := bestMatch(g.all(), now); found {
		return old.seenAs(now), true, false
	}
	if !g.Has(FirstKey(now.Path)) {
		now.Key = FirstKey(now.Path)
	}
	return now, false, false
}

// seenAs keeps the marks of a repository that is absent, so that no other can
// take its place by way of an empty folder.
func (r record) seenAs(now record) record {
	if now.Key = r.Key; !now.IsRepo && r.IsRepo {
		folder := now.Folder
		now.marks = r.marks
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

// bestMatch tries the surest evidence first. It never takes a project's key
// while that project is still to be found.
func bestMatch(records []record, now record) (record, bool) {
	for _, fits := range []func(old record) bool{
		func(old record) bool { return old.Path == now.Path && old.isStill(now.marks) },
		func(old record) bool { return old.isSameFolder(now.marks) && !old.isInPlace() },
		func(old record) bool {
			return old.Path == now.Path && (old.isCopiedAs(now.marks) || old.isClonedAs(now.marks)) && !old.isRenamed()
		},
		func(old record) bool { return old.isCopiedAs(now.marks) && !old.isInPlace() && !old.isRenamed() },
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
	return err == nil && r.isStill(marksOf(r.Path))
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
