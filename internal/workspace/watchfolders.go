package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/inotify"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// folderKind says which of a watched folder's names matter.
type folderKind int

const (
	// projectFolder is one that a listing reads.
	projectFolder folderKind = iota
	// outerFolder lies between the project and the top of a larger work tree. Only its rules matter.
	outerFolder
	// gitFolder is a git directory, or its info folder.
	gitFolder
	// refsFolder is at or below the refs of a git directory.
	refsFolder
)

type watchedFolder struct {
	kind folderKind
	// path is set for a projectFolder. It is "" or ends in "/".
	path string
	// listing is the last one that wanted the folder.
	listing int
}

var (
	// ruleNames are the names in a project's folder that decide what happens to other files.
	ruleNames = []string{".git", ".gitattributes", ".gitignore", config.FileName}
	// gitNames are the names in a gitFolder that a sync depends on.
	gitNames = []string{"HEAD", "attributes", "config", "exclude", "index", "info", "packed-refs", "rebase-apply", "rebase-merge", "shallow"}
)

// walk is Walker.Walk that watches each folder before it is read, so that no change falls between the two.
func (w *Watch) walk(ctx context.Context, walker *filetree.Walker, top *filetree.WalkDir) (filetree.Listing, error) {
	if w == nil || walker.Only != nil {
		return walker.Walk(ctx, top)
	}
	w.mu.Lock()
	w.listings++
	w.mu.Unlock()
	walker.BeforeRead = func(path string) { w.add(filepath.Join(walker.Dir, path), watchedFolder{path: path}) }
	found, err := walker.Walk(ctx, top)
	if err != nil {
		return found, err
	}
	for _, r := range found.Repos {
		w.addRepo(r)
	}
	w.endListing(found)
	return found, nil
}

func (w *Watch) add(dir string, f watchedFolder) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events == nil {
		return
	}
	switch id, err := w.events.Add(dir); {
	case err == nil:
		f.listing = w.listings
		w.folders[id] = f
	case inotify.IsLimit(err):
		// The user's other programs need the watches that this one has taken.
		_ = w.events.Close()
		w.events, w.unwatchable, w.folders = nil, err, nil
	}
}

func (w *Watch) addRepo(r filetree.Repo) {
	for _, dir := range []string{r.GitDir, r.CommonDir, filepath.Join(r.CommonDir, "info")} {
		w.add(dir, watchedFolder{kind: gitFolder})
	}
	_ = filepath.WalkDir(filepath.Join(r.CommonDir, "refs"), func(dir string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			w.add(dir, watchedFolder{kind: refsFolder})
		}
		return nil
	})
	for dir := filepath.Clean(r.Prefix); dir != "."; {
		dir = filepath.Dir(dir)
		w.add(filepath.Join(r.Top, dir), watchedFolder{kind: outerFolder})
	}
}

// endListing ends the watch of each folder that found no longer includes.
func (w *Watch) endListing(found filetree.Listing) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, f := range w.folders {
		if f.listing != w.listings {
			w.events.Remove(id)
			delete(w.folders, id)
		}
	}
	w.leftOut, w.repos = slices.Clone(found.Ignored), nil
	for _, h := range found.Hidden {
		if h.Reason == hide.Pattern && !strings.HasSuffix(h.Path, "/") { // include may reach into a hidden folder
			w.leftOut = append(w.leftOut, h.Path)
		}
	}
	slices.Sort(w.leftOut)
	maps.DeleteFunc(w.schedule.writing, func(path string, _ time.Time) bool { return filetree.HasPath(w.leftOut, path) })
	for _, r := range found.Repos {
		w.repos = append(w.repos, r.WorkTree)
	}
}

func (w *Watch) takeEvents() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events == nil {
		return
	}
	now := time.Now()
	for _, e := range w.events.Take() {
		if w.note(e, now) {
			w.signal()
		}
	}
}

// note passes an event on to the schedule, and reports whether it matters.
func (w *Watch) note(e inotify.Event, now time.Time) bool {
	f, isWatched := w.folders[e.Dir]
	path := f.path + e.Name
	if e.Is(unix.IN_ISDIR) {
		path += "/"
	}
	switch isGit := f.kind == gitFolder || f.kind == refsFolder; {
	case e.Is(unix.IN_Q_OVERFLOW):
		clear(w.schedule.writing)
		w.noteRules(now) // any event may be among the lost
	case !isWatched, e.Name == hide.StagingDir:
		return false
	case isGit && strings.HasSuffix(e.Name, ".lock"):
		w.schedule.lastRules = now // it changes nothing yet
	case f.kind == refsFolder, f.kind == gitFolder && slices.Contains(gitNames, e.Name), !isGit && slices.Contains(ruleNames, e.Name):
		w.noteRules(now)
	case f.kind != projectFolder, filetree.HasPath(w.leftOut, path):
		return false
	case e.Is(unix.IN_MODIFY):
		w.schedule.noteWrite(path, now)
	default:
		if !e.Is(unix.IN_ATTRIB) {
			delete(w.schedule.writing, path)
		}
		w.schedule.noteChange(now)
	}
	return true
}

func (w *Watch) noteRules(now time.Time) {
	w.schedule.noteChange(now)
	w.schedule.lastRules, w.rulesChanged = now, true
}

// takeWarnings says once that the project is polled.
func (w *Watch) takeWarnings() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unwatchable == nil {
		return nil
	}
	limit := "max_user_watches"
	if errors.Is(w.unwatchable, unix.EMFILE) {
		limit = "max_user_instances"
	}
	w.unwatchable = nil
	return []string{fmt.Sprintf("the project cannot be watched, so it is polled, and your edits arrive later; raise the sysctl fs.inotify.%s, then restart the sandbox", limit)}
}
