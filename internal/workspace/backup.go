package workspace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// The files of an apply's undo entry.
const (
	// stepsName holds four lists, each with one record for every step; see undoStep.
	stepsName    = "steps"
	stepsVersion = 1
	// replacedName is the folder with the host's files as they were, by their paths.
	replacedName = "files"
	// versionsName is the folder with the guest's files and the merges, by their IDs.
	versionsName = "versions"
	// displacedName is the folder with the files that the undo itself replaced, by their paths.
	displacedName = "undone"
)

// undoStep is what an apply did at one path.
type undoStep struct {
	// before and after are the host's files. before.Stamp holds the permissions.
	before, after filetree.File
	// base and guest are the baseline's versions before and after.
	base, guest filetree.File
}

// undoWriter fills an undo entry. A nil undoWriter does nothing.
type undoWriter struct {
	entry *undo.Held
	steps []undoStep
	// at maps each path to its index in steps.
	at      map[string]int
	isStale bool
}

// backUp stores every file that the steps will replace. It stores the guest's versions too,
// because a sync overwrites those if the user discards the applied changes.
func (a *applier) backUp(all []step) (*undoWriter, error) {
	var steps []*step
	for i, s := range all {
		if s.result != Busy && (!s.isAgreed || !a.Volatile && !s.host.IsZero() && !a.texts.inHistory(s.host.ID)) {
			steps = append(steps, &all[i])
		}
	}
	if len(steps) == 0 {
		return nil, nil
	}
	summary := steps[0].Path
	if len(steps) > 1 {
		summary += fmt.Sprintf(" and %d more", len(steps)-1)
	}
	entry, err := a.BeginUndo(a.kind, summary)
	if err != nil {
		return nil, err
	}
	k := &undoWriter{entry: entry, at: map[string]int{}}
	if err := k.fill(a, steps); err != nil {
		return nil, errors.Join(err, entry.Delete(), entry.Close())
	}
	return k, nil
}

func (k *undoWriter) fill(a *applier, steps []*step) error {
	var replaced []*filetree.Stat
	versions := filepath.Join(k.entry.Dir, versionsName)
	if err := os.Mkdir(versions, 0o700); err != nil {
		return err
	}
	for _, s := range steps {
		step := undoStep{s.host.File, s.after, filetree.Find(a.files, s.Path), s.guest}
		step.before.Stamp, step.after.Path, step.base.Stamp = uint64(s.host.Perm), s.Path, 0
		k.at[s.Path], k.steps = len(k.steps), append(k.steps, step)
		if !s.host.IsZero() && (s.host.ID != s.after.ID || s.host.IsFile() != s.after.IsFile()) {
			if replaced = append(replaced, &s.host); !a.texts.inHistory(s.host.ID) && (!filetree.Contains(a.applied, s.Path) || s.host.ID != step.base.ID) {
				a.backup = filepath.Join(k.entry.Dir, replacedName)
			}
		}
		// Keep the applied version, so that undo can revert it in a file that was edited since.
		isMergeable := s.host.IsFile() && s.after.ID != s.host.ID && s.after.Size <= filetree.MaxText
		if isMergeable && (a.Volatile || s.after.ID != s.guest.ID) {
			if err := a.keepVersion(s.after, versions); err != nil {
				return err
			}
		}
		if !a.Volatile {
			if err := a.keepVersion(s.guest, versions); err != nil {
				return err
			}
		}
	}
	if err := a.host.Backup(replaced, filepath.Join(k.entry.Dir, replacedName)); err != nil {
		return err
	}
	return k.save()
}

// keepVersion copies a staged file, by a reflink if the filesystem has them. The copy is not
// flushed, because the guest also has the file until the next sync.
func (a *applier) keepVersion(f filetree.File, dir string) error {
	to := filepath.Join(dir, f.ID.String())
	if f.IsZero() || os.Link(filepath.Join(a.texts.dir, f.ID.String()), to) == nil {
		return nil
	}
	r, err := a.staging.Open(f)
	if err != nil {
		return err
	}
	if fd, ok := r.(filetree.RawFile); ok {
		r = os.NewFile(uintptr(fd), f.Path)
	}
	defer r.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = io.Copy(out, r)
	return errors.Join(err, out.Close())
}

// note updates a step whose outcome differs from its plan.
func (k *undoWriter) note(s step, o Outcome) {
	if k == nil {
		return
	}
	at, ok := k.at[s.Path]
	if !ok || o.Result != Busy && o.Result != Conflict {
		return
	}
	step := &k.steps[at]
	if k.isStale, step.after.Entry = true, step.before.Entry; o.Result == Busy {
		step.guest = step.base
	}
	if none := (filetree.File{Path: o.Copy}); o.Copy != "" {
		k.steps = append(k.steps, undoStep{none, filetree.File{Path: o.Copy, Entry: s.guest.Entry, Size: s.guest.Size}, none, none})
	}
}

func (k *undoWriter) save() error {
	var lists [4][]filetree.File
	for _, s := range k.steps {
		for i, f := range [...]filetree.File{s.before, s.after, s.base, s.guest} {
			if f.IsZero() {
				f = filetree.File{Path: f.Path}
			}
			lists[i] = append(lists[i], f)
		}
	}
	return filetree.SaveLists(filepath.Join(k.entry.Dir, stepsName), &filetree.Header{Version: stepsVersion}, lists[:]...)
}

func (k *undoWriter) close() (err error) {
	if k == nil {
		return nil
	}
	if k.isStale {
		err = k.save()
	}
	return errors.Join(err, k.entry.Close())
}
