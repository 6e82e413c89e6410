package workspace

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// session holds the baseline and the project's listing for one operation, under the lock.
type session struct {
	*Workspace
	*baseline
	// opened has the files and the version log as they were loaded.
	opened *baseline
	host   *filetree.Tree
	found  filetree.Listing
	repos  []*hostRepo // outermost first
	texts  *textCache
	// excluded is the project's record of ignored and encrypted paths. excludedErr is why that
	// record could not be updated.
	excluded    []filetree.File
	excludedErr error
	// alsoAsk are paths that a survey reports even if the guest ignores them.
	alsoAsk []string
	// unlock releases the lock early. The baseline must not be saved after that.
	unlock func() error
}

// open lists the whole project, or just the paths in only. The caller holds the lock.
func (w *Workspace) open(ctx context.Context, only filetree.Scope) (*session, error) {
	s := &session{Workspace: w}
	var both errgroup.Group
	both.Go(func() (err error) { s.baseline, err = w.load(); return err })
	both.Go(func() (err error) {
		s.excluded = w.loadExcluded()
		s.found, err = w.list(ctx, only, s.excluded)
		return err
	})
	err := both.Wait()
	if err == nil {
		err = s.openListed()
	}
	if err != nil {
		return nil, err
	}
	s.opened = &baseline{files: s.files, versionLog: slices.Clone(s.versionLog)}
	s.texts = &textCache{dir: w.stateFile("originals"), repos: s.repos}
	if only == nil {
		s.excludedErr = w.saveExcluded(s.excluded, s.found)
	}
	return s, nil
}

// openListed opens the folder and the repositories that have been listed, and finds the encrypted files.
func (s *session) openListed() (err error) {
	if s.host, err = filetree.Open(s.Dir); err != nil {
		return err
	}
	for _, found := range s.found.Repos {
		r, err := openRepo(found)
		if err != nil {
			s.close()
			return err
		}
		s.repos = append(s.repos, r)
	}
	if err = s.substituteEncrypted(); err != nil {
		s.close()
	}
	return err
}

// withSession calls use with a new session, while it holds the lock.
func (w *Workspace) withSession(ctx context.Context, only filetree.Scope, use func(*session) error) error {
	lock, err := w.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	s, err := w.open(ctx, only)
	if err != nil {
		return err
	}
	defer s.close()
	s.unlock = lock.Close
	return use(s)
}

func (s *session) close() {
	s.host.Close()
	for _, r := range s.repos {
		r.close()
	}
}

// repoOf returns the innermost repository that holds a path, or nil.
func (s *session) repoOf(path string) *hostRepo {
	for _, r := range slices.Backward(s.repos) {
		if strings.HasPrefix(path, r.Path) {
			return r
		}
	}
	return nil
}

// listed returns the file that the host would send for a path.
func (s *session) listed(path string) (filetree.ListedFile, bool) {
	i, ok := slices.BinarySearchFunc(s.found.Files, path, func(f filetree.ListedFile, path string) int { return strings.Compare(f.Path, path) })
	if !ok {
		return filetree.ListedFile{Stat: filetree.Stat{File: filetree.File{Path: path}}}, false
	}
	return s.found.Files[i], true
}
