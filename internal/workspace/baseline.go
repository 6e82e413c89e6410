package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

const (
	baselineName    = "baseline"
	baselineVersion = 2
	reportName      = "report.json"
	reportVersion   = 1
)

// baseline is one file, so that a snapshot of it is whole at any moment: a line
// of JSON, then four sorted lists. Its maps are by a repository's path, unless
// they say otherwise.
type baseline struct {
	Version int `json:"version"`
	// Histories has the fingerprint that each repository was last sent with.
	Histories map[string]string `json:"histories"`
	Bases     map[string]base   `json:"bases"`
	// Brought has the guest's commits that have been made a branch, by their ID.
	Brought map[string]brought `json:"brought"`
	// Taken is what format 1 has in the place of Brought.
	Taken []string `json:"taken,omitempty"`
	// Branched has the branch that was last made of what the guest has checked out.
	Branched map[string]branched `json:"branched"`
	// AppliedAt has the commit that the guest had checked out when all of its work was last applied.
	AppliedAt map[string]string `json:"applied_at,omitempty"`
	// Stood has, by a file's path, the commit that the guest stood on when the
	// file was applied, if that was not the base.
	Stood map[pathKey]string `json:"stood,omitempty"`
	// Unseen has the watched files that came with uncommitted edits in the first copy.
	Unseen map[pathKey]bool `json:"unseen,omitempty"`
	// Glanced has, by a file's path, what the guest has made of the host's uncommitted edits.
	Glanced map[pathKey]glanced `json:"glanced,omitempty"`
	// Clashes has, by a file's path, the two versions that were found not to merge.
	Clashes map[pathKey]string `json:"clashes,omitempty"`

	// files have the stamp of the host's file, if that is known to be the same.
	files []filetree.File
	// sending is what a sync was about to put in the guest, which may have got there.
	sending []filetree.File
	// applied names the files whose last version came from the guest. They stay
	// there even if the host's rules would not have sent them.
	applied []filetree.File
	// trail has the earlier versions of files; see trail.go. Format 1 lacks it.
	trail []filetree.File
}

// pathKey survives JSON as the key of a map even if it is not UTF-8.
type pathKey struct{ wire.String }

func keyOf(path string) pathKey { return pathKey{wire.String(path)} }

// base is the host's commit that the baseline's files stand on.
type base struct {
	// Commit is "" before a repository's first.
	Commit string `json:"commit"`
	// First is the base that the guest began with.
	First string `json:"first,omitempty"`
	// Head is what the host's HEAD file then held.
	Head wire.String `json:"head"`
	// Witness is set while the guest stays behind. It is a path, and a look at
	// that alone is likely to show that the guest still has work of its own.
	Witness wire.String `json:"witness,omitempty"`
}

type brought struct {
	// As is the commit in the host's repository, which differs if it was cleaned.
	As string `json:"as"`
	// Base is the host's commit that it builds on, if that is known.
	Base string `json:"base,omitempty"`
}

type branched struct {
	Name   string `json:"name"`
	Commit string `json:"commit"`
	// Committed is the parent of Commit if that holds uncommitted work, and else Commit itself.
	Committed string `json:"committed"`
	// Changes is the digest of the changes that the branch holds, if it holds them all.
	Changes string `json:"changes,omitempty"`
}

func (w *Workspace) stateFile(name string) string { return filepath.Join(w.State, name) }

// lock is held from reading a baseline to writing the next.
func (w *Workspace) lock(ctx context.Context) (*os.File, error) {
	lock, err := flock.Wait(ctx, w.Lock, flock.Exclusive, nil)
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(w.State, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func (w *Workspace) load() (*baseline, error) {
	b := &baseline{}
	path := w.stateFile(baselineName)
	lists, err := filetree.LoadLists(path, b, baselineVersion)
	if err == nil && len(lists) != 2+b.Version {
		err = filetree.ErrMalformed
	}
	switch {
	case err == nil:
		lists = append(lists, nil)
		b.files, b.sending, b.applied, b.trail = lists[0], lists[1], lists[2], lists[3]
	case errors.Is(err, durable.ErrNewer):
		return nil, err
	case !errors.Is(err, fs.ErrNotExist):
		return nil, hint.With(fmt.Errorf("%s is damaged: %w", path, err), "remove it; files that differ then count as changed on both sides")
	}
	b.Histories, b.Bases, b.Brought, b.Branched = made(b.Histories), made(b.Bases), made(b.Brought), made(b.Branched)
	b.AppliedAt, b.Stood, b.Clashes = made(b.AppliedAt), made(b.Stood), made(b.Clashes)
	for _, commit := range b.Taken {
		b.Brought[commit] = brought{As: commit}
	}
	b.Taken, b.Unseen = nil, made(b.Unseen)
	return b, nil
}

func made[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return m
}

func (w *Workspace) save(b *baseline) error {
	b.Version = baselineVersion
	return filetree.SaveLists(w.stateFile(baselineName), b, b.files, b.sending, b.applied, b.trail)
}

// Report is how the last sync went. Scripts depend on its JSON.
type Report struct {
	Files  int         `json:"files"`
	Hidden []hide.Path `json:"hidden"`
	// Held are the host's changes that wait, because the guest has changed those files too.
	Held []string `json:"held"`
	// Open are those that wait because a process in the guest is writing to the file.
	Open []string `json:"open,omitempty"`
	// Lacking are files of which git in the guest has taken the host's uncommitted edits away.
	Lacking []string `json:"lacking,omitempty"`
	// Apart are the repositories whose files wait, all of them.
	Apart []Apart `json:"apart,omitempty"`
}

type storedReport struct {
	Version int `json:"version"`
	Report
}

// LastReport is cheap, and needs no guest.
func (w *Workspace) LastReport() (Report, error) {
	stored, err := durable.ReadJSON[storedReport](w.stateFile(reportName), reportVersion)
	return stored.Report, err
}

// CopyState gives a copy of a guest's disk its baseline. The guest must not be
// writing, and there need be no state to copy.
func CopyState(from, to string) error {
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir():
			err = os.Mkdir(filepath.Join(to, name), 0o700)
		default:
			err = os.Link(filepath.Join(from, name), filepath.Join(to, name))
		}
		if errors.Is(err, fs.ErrNotExist) { // or a sync has just dropped it
			return nil
		}
		return err
	})
	if err == nil {
		err = durable.Sync(to)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
