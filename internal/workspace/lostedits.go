package workspace

import (
	"context"
	"slices"

	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// editCheck is the cached result of checking a guest's file for the host's uncommitted edits.
type editCheck struct {
	// Versions identifies the guest's version and the baseline's.
	Versions string `json:"versions"`
	Lacks    bool   `json:"lacks,omitempty"`
}

// findLostEdits returns the files from which git in the guest has removed the host's
// uncommitted edits. If the host has no such edits, it does not call the guest.
func (s *session) findLostEdits(ctx context.Context) (lacking []string, err error) {
	var paths []filetree.File
	for _, path := range slices.Compact(filetree.Paths(s.versionLog)) {
		r, recent := s.repoOf(path), sinceBase(s.logOf(path))
		if r == nil || r.blocked != "" || s.Histories[r.Path] == "" || len(recent) == 0 || recent[len(recent)-1].Stamp != byHost {
			continue
		}
		if shared := filetree.Find(s.files, path); shared.Entry != recent[0].Entry && shared.Size <= wire.MaxHashedSize && len(paths) < protocol.MaxWatched {
			paths = append(paths, filetree.File{Path: path})
		}
	}
	known := s.EditChecks
	if s.EditChecks = map[pathKey]editCheck{}; len(paths) == 0 {
		return nil, nil
	}
	var has []filetree.File
	_, err = callGuest(ctx, s.Workspace, wire.HashFiles, wire.None{}, func(l *protocol.Conn) (err error) {
		if err = l.SendList(paths); err == nil {
			has, err = filetree.ReadList(l.In, len(paths))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var unchecked []string
	for _, f := range has {
		shared := filetree.Find(s.files, f.Path)
		if !filetree.Contains(paths, f.Path) || f.Entry == shared.Entry {
			continue
		}
		now := editCheck{Versions: edit{base: shared, over: f.Entry}.conflictKey()}
		if old := known[keyOf(f.Path)]; old.Versions == now.Versions {
			now = old
		} else {
			unchecked = append(unchecked, f.Path)
		}
		s.EditChecks[keyOf(f.Path)] = now
	}
	if len(unchecked) > 0 {
		rv, err := s.runReview(ctx, reviewOptions{only: filetree.NewScope(unchecked)})
		if err != nil {
			return nil, err
		}
		for _, c := range rv.differing {
			now := s.EditChecks[keyOf(c.Path)]
			now.Lacks = c.base.Entry != filetree.Find(s.files, c.Path).Entry
			s.EditChecks[keyOf(c.Path)] = now
		}
	}
	for key, found := range s.EditChecks {
		if found.Lacks {
			lacking = append(lacking, string(key.String))
		}
	}
	slices.Sort(lacking)
	return lacking, nil
}
