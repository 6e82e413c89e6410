package workspace

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
)

const (
	baselineName    = "baseline"
	baselineVersion = 1
	reportName      = "report.json"
	reportVersion   = 1
)

// baseline is one file, so that a snapshot of it is whole at any moment: a line
// of JSON, then three sorted lists.
type baseline struct {
	Version int `json:"version"`
	// Histories has the fingerprint that each repository was last sent with.
	Histories map[string]string `json:"histories"`
	// Taken are the guest's commits that have been made a branch.
	Taken []string `json:"taken"`

	// files have the stamp of the host's file, if that is known to be the same.
	files []file
	// sending is what a sync was about to put in the guest, which may have got there.
	sending []file
	// applied names the files whose last version came from the guest. They stay
	// there even if the host's rules would not have sent them.
	applied []file
}

func (w *Workspace) stateFile(name string) string { return filepath.Join(w.State, name) }

// HasBaseline reports whether anything was ever copied to the guest.
func (w *Workspace) HasBaseline() bool {
	_, err := os.Stat(w.stateFile(baselineName))
	return err == nil
}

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
	b := &baseline{Histories: map[string]string{}}
	f, err := os.Open(w.stateFile(baselineName))
	if errors.Is(err, fs.ErrNotExist) {
		return b, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	r := bufio.NewReaderSize(f, 64<<10)
	head, err := r.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(head, b)
	}
	if err := durable.CheckVersion(f.Name(), b.Version, baselineVersion); err != nil {
		return nil, err
	}
	for _, list := range []*[]file{&b.files, &b.sending, &b.applied} {
		if err == nil {
			*list, err = readList(r, mostListed)
		}
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("%s is damaged: %w", f.Name(), err), "remove it; files that differ then count as changed on both sides")
	}
	return b, nil
}

// mostListed leaves room for the files that only one side still has, and for git's.
const mostListed = 5 * maxFiles

func (w *Workspace) save(b *baseline) error {
	b.Version = baselineVersion
	var data bytes.Buffer
	data.Grow(len(b.files) * 2 * recordHead)
	out := bufio.NewWriter(&data)
	err := json.NewEncoder(out).Encode(b)
	for _, list := range [][]file{b.files, b.sending, b.applied} {
		writeList(out, list)
	}
	if err := errors.Join(err, out.Flush()); err != nil {
		return err
	}
	return durable.WriteFile(w.stateFile(baselineName), data.Bytes(), 0o600)
}

// amend returns a sorted list with the edits made, of which there is at most one
// for a path. The zero Entry removes a file.
func amend(files, edits []file) []file {
	if len(edits) == 0 {
		return files
	}
	all := make([]file, 0, len(files)+len(edits))
	for _, e := range slices.SortedFunc(slices.Values(edits), byPath) {
		at, replaces := slices.BinarySearchFunc(files, e, byPath)
		if all, files = append(all, files[:at]...), files[at:]; replaces {
			files = files[1:]
		}
		if !e.IsZero() {
			all = append(all, e)
		}
	}
	return append(all, files...)
}

// Report is how the last sync went. Scripts depend on its JSON.
type Report struct {
	Files  int      `json:"files"`
	Hidden []Hidden `json:"hidden"`
	// Held are the host's changes that wait, because the guest has changed those files too.
	Held []string `json:"held"`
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
