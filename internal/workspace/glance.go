package workspace

import (
	"context"
	"slices"

	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// glanced is what a guest's version of a file was found to be.
type glanced struct {
	// Versions names it and the baseline's.
	Versions string `json:"versions"`
	Lacks    bool   `json:"lacks,omitempty"`
}

// findLacking returns the files of which git in the guest has taken the host's
// uncommitted edits away. Where the host has none, it does not call the guest.
func (s *session) findLacking(ctx context.Context) (lacking []string, err error) {
	var paths []filetree.File
	for _, path := range slices.Compact(filetree.Paths(s.trail)) {
		r, stretch := s.repoOf(path), lastStretch(s.trailOf(path))
		if r == nil || r.apart != "" || s.Histories[r.Path] == "" || len(stretch) == 0 || stretch[len(stretch)-1].Stamp != byHost {
			continue
		}
		if shared := filetree.Find(s.files, path); shared.Entry != stretch[0].Entry && shared.Size <= wire.GlanceSize && len(paths) < protocol.MaxWatched {
			paths = append(paths, filetree.File{Path: path})
		}
	}
	known := s.Glanced
	if s.Glanced = map[pathKey]glanced{}; len(paths) == 0 {
		return nil, nil
	}
	var has []filetree.File
	_, err = converse(ctx, s.Workspace, wire.Glance, wire.None{}, func(l *protocol.Conn) (err error) {
		if err = l.SendList(paths); err == nil {
			has, err = filetree.ReadList(l.In, len(paths))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var unjudged []string
	for _, f := range has {
		shared := filetree.Find(s.files, f.Path)
		if !filetree.Contains(paths, f.Path) || f.Entry == shared.Entry {
			continue
		}
		now := glanced{Versions: edit{base: shared, over: f.Entry}.clash()}
		if old := known[keyOf(f.Path)]; old.Versions == now.Versions {
			now = old
		} else {
			unjudged = append(unjudged, f.Path)
		}
		s.Glanced[keyOf(f.Path)] = now
	}
	if len(unjudged) > 0 {
		rv, err := s.ask(ctx, question{only: filetree.NewScope(unjudged)})
		if err != nil {
			return nil, err
		}
		for _, c := range rv.differing {
			now := s.Glanced[keyOf(c.Path)]
			now.Lacks = c.base.Entry != filetree.Find(s.files, c.Path).Entry
			s.Glanced[keyOf(c.Path)] = now
		}
	}
	for key, found := range s.Glanced {
		if found.Lacks {
			lacking = append(lacking, string(key.String))
		}
	}
	slices.Sort(lacking)
	return lacking, nil
}
