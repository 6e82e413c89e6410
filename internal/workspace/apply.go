package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// Applied is the outcome of Apply. Scripts depend on its JSON.
type Applied struct {
	Files    []Outcome `json:"files"`
	Branches []Branch  `json:"branches"`
	Refused  []string  `json:"refused"`
	// Reverted is the same as Work.Reverted.
	Reverted []string `json:"reverted"`
	// Stashed reports that the guest has a stash, which stays in the guest.
	Stashed bool `json:"stashed"`
	// WorkTrees is the same as Work.WorkTrees.
	WorkTrees []string `json:"work_trees,omitempty"`
	// Backup is the folder that holds the replaced and deleted files. It is set only if git
	// cannot restore one of them.
	Backup string `json:"backup,omitempty"`
}

// Outcome is the result of applying one change.
type Outcome struct {
	Path   string `json:"path"`
	Result Kind   `json:"result"`
	// Copy is the path of the guest's version after a Conflict, or "" if the guest deleted the
	// file.
	Copy string `json:"copy,omitempty"`
}

// The results that a change can have besides its own kind.
const (
	Merged Kind = "merged"
	// Conflict leaves the host's version in place.
	Conflict Kind = "conflict"
	// Busy marks a file that was open for writing or unmerged. It has not been applied.
	Busy Kind = "busy"
)

// Apply writes the guest's changes at or below the paths into the project. Without paths it
// applies all changes, and makes branches of the guest's commits. The result is valid even if
// there is an error.
func (w *Workspace) Apply(ctx context.Context, paths []string) (Applied, error) {
	return w.apply(ctx, optionsFor(paths), undo.Apply)
}

func (w *Workspace) apply(ctx context.Context, q reviewOptions, kind undo.Kind) (Applied, error) {
	done := Applied{Files: []Outcome{}, Branches: []Branch{}, Refused: []string{}, Reverted: []string{}}
	q.flush = true
	err := w.review(ctx, q, func(r *review) error {
		a := applier{review: r, kind: kind}
		err := a.run(ctx)
		done.Files, done.Backup, done.Stashed = append(done.Files, a.outcomes...), a.backup, r.Stashed
		done.Refused, done.Reverted = append(done.Refused, r.Refused...), append(done.Reverted, r.Reverted...)
		done.WorkTrees = r.WorkTrees
		branches, failure := r.makeBranches(ctx, r.Tips)
		if done.Branches, err = append(done.Branches, branches...), errors.Join(err, failure); len(a.settled)+len(branches) == 0 {
			return err
		}
		return errors.Join(err, a.record())
	})
	return done, err
}

type applier struct {
	*review
	kind     undo.Kind
	staging  *filetree.Staging
	outcomes []Outcome
	// settled are the guest's versions whose content the host has fully received.
	settled []filetree.File
	backup  string
}

// step is the plan for one change.
type step struct {
	Change
	result Kind
	host   filetree.Stat
	// after is the version that replaces the host's file. It is staged at after.Path.
	after filetree.File
	// perm and mtime are those of the guest's file.
	perm  fs.FileMode
	mtime int64
}

// run does not modify the project until every file has arrived, and every file to be replaced
// is backed up.
func (a *applier) run(ctx context.Context) (err error) {
	changes, tooLarge := a.choose()
	if a.isOutput {
		defer func() { err = errors.Join(err, a.finishOutput()) }()
	}
	if len(changes) == 0 {
		return tooLarge
	}
	if err := a.rememberRules(ctx, changes); err != nil {
		return err
	}
	if a.staging, err = filetree.OpenStaging(ctx, a.host); err != nil {
		return err
	}
	defer a.staging.Close()
	steps, err := a.receive(ctx, changes)
	if err != nil {
		return err
	}
	for i := range steps {
		if err := a.plan(&steps[i], i); err != nil {
			return err
		}
	}
	steps = slices.DeleteFunc(steps, func(s step) bool { return s.result == "" })
	// Deletions come first, because they may free a path for a folder or a file.
	slices.SortStableFunc(steps, func(a, b step) int { return int(min(a.guest.Mode, 1)) - int(min(b.guest.Mode, 1)) })
	kept, err := a.backUp(steps)
	if err != nil {
		return hint.With(fmt.Errorf("keep what is to be replaced: %w", err), "free some disk space, and repeat the command")
	}
	defer func() { err = errors.Join(err, kept.close()) }()
	for _, s := range steps {
		outcome, err := a.applyStep(s)
		if err != nil {
			return err
		}
		kept.note(s, outcome)
		if outcome.Result != Busy {
			a.settled = append(a.settled, s.guest)
		}
		if !s.isAgreed {
			a.outcomes = append(a.outcomes, outcome)
		}
	}
	return tooLarge
}

// choose returns the changes to apply. If they exceed the transfer limit, it drops the largest
// ones and also returns an error that says so.
func (a *applier) choose() (changes []Change, err error) {
	changes = slices.DeleteFunc(slices.Clone(a.differing), func(c Change) bool { return c.isStale() || a.isOutput && c.guest.IsZero() })
	room, left := a.maxTransfer(), filetree.Scope(nil)
	for _, c := range slices.SortedFunc(slices.Values(changes), func(a, b Change) int { return int(a.guest.Size - b.guest.Size) }) {
		if room -= min(c.guest.Size, a.maxTransfer()+1); room < 0 {
			room, left = -1, append(left, c.Path)
		}
	}
	if len(left) == 0 {
		return changes, nil
	}
	err = fmt.Errorf("left out %.200s and any larger file, since one command brings at most %v", left[0], spec.Size(a.maxTransfer()))
	left = filetree.NewScope(left)
	return slices.DeleteFunc(changes, func(c Change) bool { return filetree.HasPath(left, c.Path) }),
		hint.With(err, "repeat the command; take a file past that size with `sandbox cp`, or delete it in the sandbox")
}

// rememberRules records every ignored path before a change to .gitignore or .gitattributes can
// remove the rule that keeps it out.
func (a *applier) rememberRules(ctx context.Context, changes []Change) error {
	if !slices.ContainsFunc(changes, func(c Change) bool {
		name := path.Base(c.Path)
		return name == ".gitignore" || name == ".gitattributes"
	}) {
		return nil
	}
	if a.only == nil || a.KeptOut == "" {
		return a.excludedErr
	}
	all, err := a.open(ctx, nil)
	if err != nil {
		return err
	}
	all.close()
	return all.excludedErr
}

// receive stages the guest's files, and returns a step for each change. A step is Busy if its
// file did not arrive whole.
func (a *applier) receive(ctx context.Context, changes []Change) ([]step, error) {
	steps, at := make([]step, len(changes)), map[string]*step{}
	var wanted []filetree.File
	for i, c := range changes {
		if steps[i] = (step{Change: c, result: c.Kind}); !c.guest.IsZero() {
			steps[i].result, at[c.Path] = Busy, &steps[i]
			if !c.isUnmerged {
				wanted = append(wanted, c.guest)
			}
		}
	}
	flush := a.staging.NewFlusher(len(wanted))
	err := a.fetch(ctx, wanted, wire.FetchRequest{Flush: !a.Volatile}, func(f filetree.Stat, content func(io.Writer) error) error {
		if f.IsZero() {
			return nil
		}
		sum := git.BlobHash(f.Size)
		err := a.staging.Create(f.File, func(w io.Writer) error { return content(io.MultiWriter(w, sum)) }, flush.File)
		if errors.Is(err, errChangedDuringRead) {
			return nil
		}
		s := at[f.Path]
		f.ID = git.ID(sum.Sum(nil))
		s.isAgreed = s.isAgreed && f.Entry == s.guest.Entry
		s.guest, s.result, s.perm, s.mtime = f.File, s.Kind, f.Perm, f.Mtime
		return err
	})
	if err != nil {
		return nil, err
	}
	return steps, flush.All()
}

// plan decides a step's result, and stages its merge. A refused step gets an empty result.
func (a *applier) plan(s *step, number int) (err error) {
	if s.result == Busy {
		s.isAgreed = false
		return nil
	}
	theirs := version{File: s.guest}
	if !s.guest.IsZero() && s.guest.Size <= filetree.MaxText {
		if theirs.data, err = a.staging.Read(s.guest); err != nil {
			return err
		}
		if theirs.isText = isText(theirs.data); !a.Volatile {
			a.texts.keep(s.guest.ID, theirs.data)
		}
	}
	if s.host, err = a.host.StatAndHash(s.Path); err != nil {
		return err
	}
	// Check again, because the file that arrived may differ from the one that the survey
	// reported.
	if s.isUnsafe(a.host) || replacesFileWithPointer(a.host, s.host, theirs.data) || a.isStoredForm(s.Change) {
		s.result, a.Refused = "", append(a.Refused, s.Path)
		return nil
	}
	s.after = s.guest
	if s.host.Entry == s.base.Entry || s.host.Entry == s.guest.Entry || a.isOldOutput(*s) {
		return nil
	}
	v, clean := merge3(a.texts.version(s.base), a.hostVersion(s.host), theirs)
	if s.result, s.after = Merged, v.File; !clean {
		s.result, s.after, s.isAgreed = Conflict, s.host.File, false
	}
	if s.after.ID == s.host.ID || s.after.ID == s.guest.ID {
		return nil
	}
	// The guest's version stays staged, in case an editor changes the host's file first. The
	// merge cannot collide with a guest's file, since no guest path may start with StagingDir.
	s.after.Path = hide.StagingDir + "/" + strconv.Itoa(number)
	return a.staging.Create(s.after, func(w io.Writer) error { _, err := w.Write(v.data); return err }, a.staging.NewFlusher(1).File)
}

// isStoredForm reports whether a change holds the encrypted form that git stores, which must
// not replace the host's plaintext file.
func (s *session) isStoredForm(c Change) bool {
	sent, _ := s.listed(c.Path)
	r := s.repoOf(c.Path)
	return sent.Encrypted || r.encrypts(c.Path) && c.guest.Size > 0 && r.has(c.guest.ID)
}

func (a *applier) applyStep(s step) (Outcome, error) {
	outcome := Outcome{Path: s.Path, Result: s.result}
	var err error
	switch {
	case s.result == Busy:
	case s.result == Conflict:
		err = filetree.ErrChanged
	case s.after.IsZero():
		if !s.host.IsZero() {
			err = a.host.Remove(s.host, a.staging.Tree)
		}
	case a.isOutput && s.result != Merged:
		err = a.staging.Install(s.host, s.after, s.perm, s.mtime)
	case s.after.Entry == s.host.Entry:
	case s.after.ID == s.host.ID && s.after.IsFile() && s.host.IsFile():
		err = a.host.Root().Chmod(s.Path, withMode(s.host.Perm, s.after.Mode))
	default:
		err = a.staging.Install(s.host, s.after, keptPerm(s.host, s.after), 0)
	}
	if _, blocked := errors.AsType[safefs.NotDirError](err); blocked || errors.Is(err, filetree.ErrChanged) {
		if outcome.Result, err = Conflict, nil; !s.guest.IsZero() {
			outcome.Copy, err = a.writeConflictCopy(s.guest)
		}
	} else if errors.Is(err, filetree.ErrBusy) {
		outcome.Result, err = Busy, nil
	}
	return outcome, err
}

// keptPerm returns the permissions that f inherits from the file that it replaces, or 0 for
// the default.
func keptPerm(old filetree.Stat, f filetree.File) fs.FileMode {
	if !old.IsFile() {
		return 0
	}
	return withMode(old.Perm, f.Mode)
}

func withMode(perm fs.FileMode, mode filemode.FileMode) fs.FileMode {
	switch wanted := mode == filemode.Executable; {
	case wanted == (perm&0o100 != 0):
		return perm
	case wanted:
		return perm | perm&0o444>>2
	default:
		return perm &^ 0o111
	}
}

// writeConflictCopy puts the staged f beside the host's version. If a host file is where f
// needs a folder, the copy goes beside that file.
func (a *applier) writeConflictCopy(f filetree.File) (string, error) {
	taken, rest, mark := f.Path, "", f.ID
	if _, _, err := a.host.Parent(f.Path, false); err != nil {
		if o, ok := errors.AsType[safefs.NotDirError](err); ok && !o.Missing {
			taken, rest, mark = o.Path, f.Path[len(o.Path):], git.BlobID([]byte(o.Path))
		}
	}
	for ; ; mark = git.BlobID(mark[:]) {
		there, err := a.host.StatAndHash(git.ConflictPath(taken, mark) + rest)
		if err != nil || there.Entry == f.Entry {
			return there.Path, err
		}
		if there.IsZero() {
			err := a.host.Replace(there, a.staging.Tree, f.Path)
			if _, blocked := errors.AsType[safefs.NotDirError](err); !blocked && !errors.Is(err, filetree.ErrChanged) {
				return there.Path, err
			}
		}
	}
}

// record flushes the host's folders, then moves the baseline to the guest's versions. Where
// the host's file differs from those, the next sync sends it.
func (a *applier) record() error {
	var paths []string
	for _, o := range a.outcomes {
		paths = append(paths, o.Path)
	}
	if err := a.host.FlushDirs(paths); err != nil {
		return err
	}
	slices.SortFunc(a.settled, filetree.ByPath)
	a.markShared(a.settled, byGuest)
	isSettled := func(path string) bool { return filetree.Contains(a.settled, path) }
	a.sending = slices.DeleteFunc(a.sending, func(f filetree.File) bool { return isSettled(f.Path) })
	for _, f := range a.settled {
		if r := a.repoOf(f.Path); r != nil && r.guestBase != a.baseOf(r) {
			a.AppliedOn[keyOf(f.Path)] = git.HexOrEmpty(r.guestBase)
		}
	}
	if work := slices.DeleteFunc(slices.Clone(a.differing), Change.isStale); a.only == nil && len(work) == len(a.settled) {
		for _, r := range a.sharedRepos() {
			a.AppliedAt[r.Path] = git.HexOrEmpty(git.IDOrZero(r.guestHead.Commit))
		}
	}
	if err := a.save(a.baseline); err != nil {
		return err
	}
	if report, err := a.LastReport(); err == nil && slices.ContainsFunc(report.Held, isSettled) {
		report.Held = slices.DeleteFunc(report.Held, isSettled)
		return durable.WriteJSON(a.stateFile(reportName), storedReport{reportVersion, report})
	}
	return nil
}
