package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// Undone is the outcome of Undo. Scripts depend on its JSON.
type Undone struct {
	// Restored are the files in which the apply was reversed. Later edits are kept.
	Restored []string `json:"restored"`
	// Edited are the files that were left alone, because a later edit conflicts with the
	// reversal.
	Edited []string `json:"edited"`
	// Pending reports that the changes are unapplied work in the guest again.
	Pending bool `json:"pending"`
	// Replaced is the folder with the versions from before the apply, and Displaced is the
	// folder with the applied versions.
	Replaced  string `json:"earlier_dir"`
	Displaced string `json:"applied_dir"`
}

// undoer reverses the steps of an undo entry.
type undoer struct {
	*session
	dir   string
	steps []undoStep
}

// Undo reverses the Apply or the Output whose undo entry is dir, and overwrites no
// later edit. The changes are pending in the guest again, unless w.Guest is nil.
// After a kill or an error it can be repeated.
func (w *Workspace) Undo(ctx context.Context, dir string) (done Undone, err error) {
	done = Undone{[]string{}, []string{}, w.Guest != nil, filepath.Join(dir, replacedName), filepath.Join(dir, displacedName)}
	lists, err := filetree.LoadLists(filepath.Join(dir, stepsName), &filetree.Header{}, stepsVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return done, nil // it was killed before it changed anything
	}
	if err == nil && (len(lists) != 4 || slices.ContainsFunc(lists, func(list []filetree.File) bool { return len(list) != len(lists[0]) })) {
		err = filetree.ErrMalformed
	}
	if err != nil {
		return done, hint.With(fmt.Errorf("read %s: %w", dir, err), "the files that it replaced are in %s", done.Replaced)
	}
	u := undoer{dir: dir}
	for i := range lists[0] {
		u.steps = append(u.steps, undoStep{lists[0][i], lists[1][i], lists[2][i], lists[3][i]})
	}
	err = w.withSession(ctx, filetree.NewScope(filetree.Paths(lists[0])), func(s *session) error {
		// Restore the guest first, so that the undo entry is never the only copy of the work.
		if u.session = s; w.Guest != nil {
			if err := u.makePending(ctx); err != nil {
				return err
			}
		}
		return u.restore(ctx, &done)
	})
	return done, err
}

// kept reads a version from the undo entry by its ID, with its content if that is text.
func (u undoer) kept(f filetree.File) version {
	if f.IsZero() || f.Size > filetree.MaxText {
		return version{File: f}
	}
	data, err := os.ReadFile(filepath.Join(u.dir, versionsName, f.ID.String()))
	return version{f, data, err == nil && isText(data) && git.BlobID(data) == f.ID}
}

// makePending sends the guest's versions back to it, and rewinds the baseline to before the
// apply.
func (u undoer) makePending(ctx context.Context) error {
	steps := slices.DeleteFunc(slices.Clone(u.steps), func(s undoStep) bool { return s.guest.Entry == s.base.Entry || u.isMergedByHand(s) })
	slices.SortFunc(steps, func(a, b undoStep) int { return filetree.ByPath(a.base, b.base) })
	if err := u.sendBack(ctx, steps); err != nil {
		return err
	}
	var bases, marks, logs []filetree.File
	for _, s := range steps {
		log, mark := u.logWithout(s), filetree.File{Path: s.base.Path}
		if len(log) > 0 && log[len(log)-1].Stamp == byGuest {
			mark = s.base
		}
		bases, marks, logs = append(bases, s.base), append(marks, mark), append(logs, log...)
		delete(u.AppliedOn, keyOf(s.base.Path))
	}
	clear(u.AppliedAt)
	u.files, u.applied = filetree.Amend(u.files, bases), filetree.Amend(u.applied, marks)
	isUndone := func(f filetree.File) bool { return filetree.Contains(bases, f.Path) }
	u.sending, u.versionLog = slices.DeleteFunc(u.sending, isUndone), append(slices.DeleteFunc(u.versionLog, isUndone), logs...)
	slices.SortStableFunc(u.versionLog, filetree.ByPath)
	return u.save(u.baseline)
}

// isMergedByHand reports whether a step left the host's file alone, as a conflict does, and
// the user has since merged the guest's change by hand. Undo leaves such a file alone.
func (u undoer) isMergedByHand(s undoStep) bool {
	shared := u.texts.version(filetree.Find(u.files, s.base.Path))
	return s.before.Entry == s.after.Entry && shared.Entry != s.guest.Entry &&
		shared.without(u.texts.version(s.base), u.kept(s.guest)).Entry != shared.Entry
}

// logWithout returns the version log that a file would have if the step had never been
// applied. It keeps the host's later edits, which the guest's commits may hold.
func (u undoer) logWithout(s undoStep) []filetree.File {
	if len(u.Bases) == 0 {
		return nil
	}
	shared := filetree.Find(u.files, s.base.Path)
	shared.Stamp = byHost
	log := append(slices.Clone(u.logOf(s.base.Path)), shared)
	base, applied := u.texts.version(s.base), u.kept(s.guest)
	before := slices.Clone(log)
	for i := 1; i < len(log); i++ {
		v := u.texts.version(before[i])
		if before[i-1].Stamp == byCommit || !v.includes(base, applied) {
			continue
		}
		if before[i-1].Stamp == byGuest && !u.texts.version(before[i-1]).includes(base, applied) {
			log[i-1].Stamp = byHost
		}
		v = v.without(base, applied)
		u.texts.keepText(v)
		log[i].Entry, log[i].Size = v.Entry, v.Size
	}
	var steps []filetree.File
	for i, step := range log {
		next := s.base
		if i+1 < len(log) {
			next = log[i+1]
		}
		if step.Entry != next.Entry || step.Stamp == byCommit {
			steps = append(steps, step)
		}
	}
	return steps
}

// sendBack restores the applied versions that a sync or git has since removed from the guest.
func (u undoer) sendBack(ctx context.Context, steps []undoStep) error {
	if len(steps) == 0 {
		return nil
	}
	u.alsoAsk = nil
	for _, s := range steps {
		u.alsoAsk = append(u.alsoAsk, s.base.Path)
	}
	type found struct{ base, guest version }
	now := map[string]found{}
	visit := func(c Change, v version) { now[c.Path] = found{u.texts.version(c.base), v} }
	if _, err := u.runReview(ctx, reviewOptions{only: filetree.NewScope(u.alsoAsk), flush: true, visit: visit}); err != nil {
		return err
	}
	p := u.newPush()
	p.ignoresBase = true
	for _, s := range steps {
		path := s.base.Path
		shared := filetree.Find(u.files, path)
		f, differs := now[path]
		if !differs {
			f.base = u.texts.version(shared)
			f.guest = f.base
		}
		v, clean := merge3(f.base, f.guest, u.kept(s.guest))
		if clean && v.Entry == f.guest.Entry {
			continue
		}
		e := edit{base: shared, host: filetree.ListedFile{Stat: filetree.Stat{File: shared}}, put: &v.File, over: f.guest.Entry}
		if !clean { // the guest has done more to the file since, so the undone version goes beside it
			if v = (version{File: s.guest}); v.IsZero() {
				continue
			}
			v.Path = git.ConflictPath(path, git.BlobID(v.ID[:])) // apply may have used the usual name
			e.base, e.host.File, e.over = filetree.File{Path: v.Path}, filetree.File{Path: v.Path}, git.Entry{}
		}
		if v.ID == s.guest.ID {
			e.open = func() (io.ReadCloser, error) { return os.Open(filepath.Join(u.dir, versionsName, s.guest.ID.String())) }
		} else {
			u.texts.keepText(v)
		}
		p.edits = append(p.edits, e)
	}
	if len(p.edits) == 0 {
		return nil
	}
	slices.SortFunc(p.edits, func(a, b edit) int { return filetree.ByPath(a.base, b.base) })
	if err := p.run(ctx); err != nil {
		return err
	}
	for _, e := range p.edits {
		if path := e.base.Path; p.held[path] != nil || p.raced[path] {
			return hint.With(fmt.Errorf("%s cannot be put back into %s", path, u.Name), "end what is using it there, and repeat the command")
		}
	}
	return nil
}

// restore puts the host's files back.
func (u undoer) restore(ctx context.Context, done *Undone) error {
	staging, err := filetree.OpenStaging(ctx, u.host)
	if err != nil {
		return err
	}
	defer staging.Close()
	var from *filetree.Tree
	if from, err = filetree.Open(done.Replaced); err == nil {
		defer from.Close()
	} else {
		from = nil
	}
	var now []filetree.Stat
	var back []filetree.File
	flush := staging.NewFlusher(len(u.steps))
	for _, s := range u.steps {
		there, err := u.host.StatAndHash(s.before.Path)
		if err != nil {
			return err
		}
		if s.before.Entry == s.after.Entry || there.Entry == s.before.Entry || there.Entry == s.base.Entry && there.Entry != s.after.Entry {
			continue
		}
		if f, ok, err := u.stageEarlier(staging, from, s, there, flush); err != nil {
			return err
		} else if ok {
			now, back = append(now, there), append(back, f)
		} else {
			done.Edited = append(done.Edited, there.Path)
		}
	}
	var displaced []*filetree.Stat
	for i := range now {
		if !now[i].IsZero() {
			displaced = append(displaced, &now[i])
		}
	}
	if err := errors.Join(flush.All(), u.host.Backup(displaced, done.Displaced)); err != nil {
		return err
	}
	// Deletions come first, because they may free a path for a folder or a file.
	for _, deletions := range []bool{true, false} {
		for i, f := range back {
			switch {
			case f.IsZero() != deletions:
				continue
			case deletions:
				err = u.host.Remove(now[i], staging.Tree)
			case f.ID == now[i].ID && f.IsFile() && now[i].IsFile():
				err = u.host.Root().Chmod(f.Path, withMode(now[i].Perm, f.Mode))
			default:
				err = staging.Install(now[i], f, fs.FileMode(f.Stamp), 0)
			}
			if _, blocked := errors.AsType[safefs.NotDirError](err); blocked || errors.Is(err, filetree.ErrChanged) || errors.Is(err, filetree.ErrBusy) {
				done.Edited = append(done.Edited, f.Path)
			} else if err != nil {
				return err
			} else {
				done.Restored = append(done.Restored, f.Path)
			}
		}
	}
	slices.Sort(done.Edited)
	slices.Sort(done.Restored)
	return u.host.FlushDirs(done.Restored)
}

// stageEarlier stages the file as it would be without a step, and returns it with its
// permissions in Stamp. It reports false if later edits conflict with the reversal.
func (u undoer) stageEarlier(staging *filetree.Staging, from *filetree.Tree, s undoStep, there filetree.Stat, flush filetree.Flusher) (f filetree.File, ok bool, err error) {
	before := version{File: s.before}
	if from != nil && there.Entry != s.after.Entry && !before.IsZero() && before.Size <= filetree.MaxText {
		data, err := from.Read(before.File)
		before.data, before.isText = data, err == nil && isText(data) && git.BlobID(data) == before.ID
	}
	v, clean := merge3(u.kept(s.after), u.hostVersion(there), before)
	if f = v.File; !clean {
		return f, false, nil
	}
	if f.Stamp = s.before.Stamp; there.Entry != s.after.Entry {
		f.Stamp = uint64(keptPerm(there, f))
	}
	switch {
	case f.IsZero(), f.ID == there.ID && f.IsFile() && there.IsFile():
		return f, true, nil
	case f.ID != s.before.ID:
		return f, true, staging.Create(f, func(w io.Writer) error { _, err := w.Write(v.data); return err }, flush.File)
	case from == nil:
		return f, false, nil
	}
	r, err := from.Open(s.before)
	if err != nil {
		return f, false, err
	}
	defer r.Close()
	return f, true, staging.Create(f, func(w io.Writer) error { _, err := io.Copy(w, r); return err }, flush.File)
}
