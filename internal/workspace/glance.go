package workspace

import (
	"context"
	"slices"

	"github.com/sandbox/sandbox/internal/wire"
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
	var paths []file
	for _, path := range slices.Compact(pathsOf(s.trail)) {
		r, stretch := s.repoOf(path), lastStretch(s.trailOf(path))
		if r == nil || r.apart != "" || s.Histories[r.path] == "" || len(stretch) == 0 || stretch[len(stretch)-1].stamp != byHost {
			continue
		}
		if shared := find(s.files, path); shared.Entry != stretch[0].Entry && shared.size <= wire.GlanceSize && len(paths) < mostWatched {
			paths = append(paths, file{path: path})
		}
	}
	known := s.Glanced
	if s.Glanced = map[pathKey]glanced{}; len(paths) == 0 {
		return nil, nil
	}
	var has []file
	_, err = converse(ctx, s.Workspace, wire.Glance, wire.None{}, func(l *line) (err error) {
		if err = l.sendList(paths); err == nil {
			has, err = readList(l.in, len(paths))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var unjudged []string
	for _, f := range has {
		shared := find(s.files, f.path)
		if !lists(paths, f.path) || f.Entry == shared.Entry {
			continue
		}
		now := glanced{Versions: edit{base: shared, over: f.Entry}.clash()}
		if old := known[keyOf(f.path)]; old.Versions == now.Versions {
			now = old
		} else {
			unjudged = append(unjudged, f.path)
		}
		s.Glanced[keyOf(f.path)] = now
	}
	if len(unjudged) > 0 {
		rv, err := s.ask(ctx, question{only: newScope(unjudged)})
		if err != nil {
			return nil, err
		}
		for _, c := range rv.differing {
			now := s.Glanced[keyOf(c.Path)]
			now.Lacks = c.base.Entry != find(s.files, c.Path).Entry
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
