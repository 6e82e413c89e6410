package workspace

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// A file that is hidden for its content is not in the baseline, so every sync would
// read it again, which is slow for an archive. This cache lists such files with their
// stamps. Losing it only costs that reading.
const (
	credentialsName    = "credentials"
	credentialsVersion = 1
)

// examine hashes the host's file of each edit, and checks it for secrets.
func (s *session) examine(ctx context.Context, edits []edit) error {
	var known, found []filetree.File
	if lists, err := filetree.LoadLists(s.stateFile(credentialsName), &filetree.Header{}, credentialsVersion); err == nil && len(lists) == 1 {
		known = lists[0]
	}
	var group errgroup.Group
	for share := range slices.Chunk(edits, len(edits)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() error {
			t, err := filetree.Open(s.Dir)
			if err != nil {
				return err
			}
			defer t.Close()
			for i := 0; i < len(share) && err == nil && ctx.Err() == nil; i++ {
				err = s.examineOne(t, &share[i], known)
			}
			return errors.Join(err, context.Cause(ctx))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, e := range edits {
		if e.secret == hide.Credentials && e.host.Stamp != 0 {
			found = append(found, filetree.File{Path: e.host.Path, Stamp: e.host.Stamp})
		}
		if e.secret != "" {
			edits[i].host.File = filetree.File{Path: e.host.Path}
		}
	}
	if !slices.Equal(found, known) {
		_ = filetree.SaveLists(s.stateFile(credentialsName), &filetree.Header{Version: credentialsVersion}, found)
	}
	return nil
}

// examineOne sets e.secret, or else the ID of e.host. known is the cache of files with credentials.
func (s *session) examineOne(t *filetree.Tree, e *edit, known []filetree.File) (err error) {
	f := &e.host
	if f.IsZero() || f.Encrypted {
		return nil
	}
	if !f.Exempt && f.Stamp != 0 && filetree.Find(known, f.Path).Stamp == f.Stamp {
		e.secret = hide.Credentials
		return nil
	}
	var data []byte
	if f.Size > filetree.MaxText {
		err = t.Hash(&f.Stat)
	} else {
		data, err = t.Read(f.File)
		f.ID = git.BlobID(data)
	}
	if err == nil && !f.Exempt {
		e.secret, err = s.findSecret(t, f.File, data)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		e.secret = hide.Unreadable
	case filetree.IsRace(err):
		f.File, e.secret = e.base, "" // treat it as unchanged until the next sync
	case err != nil:
		return err
	case e.secret == "" && data != nil && f.ID != e.base.ID:
		s.texts.keep(f.ID, data)
	}
	return nil
}

// findSecret returns why a file's content is secret, or "". data, if not nil, is that content.
func (s *session) findSecret(t *filetree.Tree, f filetree.File, data []byte) (hide.Reason, error) {
	why, err := t.FindSecret(f, data)
	// A skip-worktree file is checked by its content alone, to match absentFrom.
	if r := s.repoOf(f.Path); err == nil && why == "" && (r == nil || !filetree.HasPath(r.Skipped, r.GitPath(f.Path))) {
		return t.FindSecretMember(f, data)
	}
	return why, err
}
