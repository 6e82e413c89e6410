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

// baseline is the state that the host and the guest last shared. It is stored as one file, so
// that a snapshot of it is always consistent: a line of JSON, then four sorted lists. Its maps
// are keyed by a repository's path unless a comment says otherwise.
type baseline struct {
	Version int `json:"version"`
	// Histories has the fingerprint of each repository's history as it was last sent.
	Histories map[string]string `json:"histories"`
	Bases     map[string]base   `json:"bases"`
	// Imported has the guest's commits that have become a branch, keyed by the guest's commit
	// ID.
	Imported map[string]importedCommit `json:"brought"`
	// LegacyImported is format 1's equivalent of Imported.
	LegacyImported []string `json:"taken,omitempty"`
	// LastBranch has the branch that was last made from the guest's HEAD.
	LastBranch map[string]branchRecord `json:"branched"`
	// AppliedAt has the guest's HEAD at the time when all of its work was last applied.
	AppliedAt map[string]string `json:"applied_at,omitempty"`
	// AppliedOn has, by file path, the host commit that the guest was based on when the file
	// was applied. It is set only if that commit was not the baseline's base.
	AppliedOn map[pathKey]string `json:"stood,omitempty"`
	// EditedBeforeCopy has the watched files that already had uncommitted edits in the first
	// copy, so that the guest has never had their committed version.
	EditedBeforeCopy map[pathKey]bool `json:"unseen,omitempty"`
	// EditChecks caches, by file path, whether the guest still has the host's uncommitted
	// edits.
	EditChecks map[pathKey]editCheck `json:"glanced,omitempty"`
	// Conflicts has, by file path, the versions that failed to merge, so that the merge is not
	// tried again.
	Conflicts map[pathKey]string `json:"clashes,omitempty"`

	// files are the shared versions. Each has the stamp of the host's file, if that file is
	// known to match.
	files []filetree.File
	// sending has the files that a sync began to send. They may or may not have arrived.
	sending []filetree.File
	// applied lists the files whose latest version came from the guest. They stay in the guest
	// even if the hide rules would not have sent them.
	applied []filetree.File
	// versionLog has the earlier versions of files; see versionlog.go. Format 1 lacks it.
	versionLog []filetree.File
}

// pathKey is a map key that survives JSON encoding even if it is not UTF-8.
type pathKey struct{ wire.String }

func keyOf(path string) pathKey { return pathKey{wire.String(path)} }

// base is the host commit that the baseline's files are based on.
type base struct {
	// Commit is "" in a repository without commits.
	Commit string `json:"commit"`
	// First is the base that the guest began with.
	First string `json:"first,omitempty"`
	// Head is the content of the host's HEAD file at that time.
	Head wire.String `json:"head"`
	// Probe is set while the guest cannot follow the host. It is a path that is likely to show,
	// without a full survey, that the guest still has work of its own.
	Probe wire.String `json:"witness,omitempty"`
}

type importedCommit struct {
	// As is the commit's ID in the host's repository. Cleaning changes the ID.
	As string `json:"as"`
	// Base is the host commit that this commit builds on, if known.
	Base string `json:"base,omitempty"`
}

type branchRecord struct {
	Name   string `json:"name"`
	Commit string `json:"commit"`
	// Committed is the parent of Commit if Commit holds uncommitted work, and otherwise Commit
	// itself.
	Committed string `json:"committed"`
	// Changes is the digest of the guest's changes. It is set only if the branch holds all of
	// them.
	Changes string `json:"changes,omitempty"`
}

func (w *Workspace) stateFile(name string) string { return filepath.Join(w.State, name) }

// lock takes the lock that is held from reading a baseline until writing the next.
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
		b.files, b.sending, b.applied, b.versionLog = lists[0], lists[1], lists[2], lists[3]
	case errors.Is(err, durable.ErrNewer):
		return nil, err
	case !errors.Is(err, fs.ErrNotExist):
		return nil, hint.With(fmt.Errorf("%s is damaged: %w", path, err), "remove it; files that differ then count as changed on both sides")
	}
	b.Histories, b.Bases, b.Imported, b.LastBranch = nonNil(b.Histories), nonNil(b.Bases), nonNil(b.Imported), nonNil(b.LastBranch)
	b.AppliedAt, b.AppliedOn, b.Conflicts = nonNil(b.AppliedAt), nonNil(b.AppliedOn), nonNil(b.Conflicts)
	for _, commit := range b.LegacyImported {
		b.Imported[commit] = importedCommit{As: commit}
	}
	b.LegacyImported, b.EditedBeforeCopy = nil, nonNil(b.EditedBeforeCopy)
	return b, nil
}

func nonNil[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return m
}

func (w *Workspace) save(b *baseline) error {
	b.Version = baselineVersion
	return filetree.SaveLists(w.stateFile(baselineName), b, b.files, b.sending, b.applied, b.versionLog)
}

// Report describes the last sync. Scripts depend on its JSON.
type Report struct {
	Files  int         `json:"files"`
	Hidden []hide.Path `json:"hidden"`
	// Held are the host's changes that were not sent, because the guest has changed the same
	// files.
	Held []string `json:"held"`
	// Open are the changes that were not sent, because a process in the guest is writing to the
	// file.
	Open []string `json:"open,omitempty"`
	// LostEdits are the files from which git in the guest has removed the host's uncommitted
	// edits.
	LostEdits []string `json:"lacking,omitempty"`
	// Apart are the repositories of which no file is sent.
	Apart []Apart `json:"apart,omitempty"`
}

type storedReport struct {
	Version int `json:"version"`
	Report
}

// LastReport reads the stored Report. It does not call the guest.
func (w *Workspace) LastReport() (Report, error) {
	stored, err := durable.ReadJSON[storedReport](w.stateFile(reportName), reportVersion)
	return stored.Report, err
}

// CopyState copies a baseline's directory, to go with a copy of the guest's disk. The guest
// must not be writing. A missing source is not an error.
func CopyState(from, to string) error {
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir():
			err = os.Mkdir(filepath.Join(to, name), 0o700)
		default:
			err = os.Link(filepath.Join(from, name), filepath.Join(to, name))
		}
		if errors.Is(err, fs.ErrNotExist) { // a concurrent sync may have deleted the file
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
