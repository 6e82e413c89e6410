package workspace

import (
	"bufio"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// What a survey says of a changed file, in place of its stamp.
const (
	// flagCommitted marks a version that the guest's own commits have made since the last apply.
	flagCommitted = 1 << iota
	// flagApplied marks a version that its commits had made before that.
	flagApplied
	// flagUnmerged marks a conflict that git has left.
	flagUnmerged
	// flagStaged marks the version that the index has.
	flagStaged
)

// largeFile is the size past which a survey does not read a new file. Such a
// file is seldom wanted, and has nothing to be compared with.
const largeFile = 64 << 20

func (g guest) survey(s *wire.Stream, req wire.SurveyRequest) (reply wire.Surveyed, err error) {
	l := newLine(s)
	bases, err := readList(l.in, mostListed)
	if err != nil {
		return reply, err
	}
	w := walker{
		dir: g.dir, bounds: bounds{hide: patterns(req.Hide), include: patterns(req.Include)},
		isGuest: true, only: newScope(req.Only), isOutput: req.Output, known: pathsOf(bases),
	}
	found, err := w.walk(context.Background(), topPlace(req))
	if err != nil {
		return reply, err
	}
	files, err := g.identify(found.files, &w)
	if err != nil {
		return reply, err
	}
	changed := differences(bases, files, hiddenScope(found.hidden))
	for _, q := range req.Repos {
		standing, own := g.standing(q)
		if reply.Standings = append(reply.Standings, standing); standing.Present && len(changed) > 0 && (len(own) > 0 || q.Applied != "") {
			c, _ := g.clone(q.Repo)
			c.flagVersions(changed, q, standing, own)
		}
	}
	for _, r := range found.repos {
		if len(changed) > 0 {
			_ = r.Tracked(func(e git.Staged) { // a wrecked index must not keep the files from coming home
				if i, ok := slices.BinarySearchFunc(changed, file{path: r.path + e.Path}, byPath); ok && e.Unmerged {
					changed[i].stamp |= flagUnmerged
				} else if ok && e.ID == changed[i].ID {
					changed[i].stamp |= flagStaged
				}
			})
		}
		if w.only == nil {
			tips, err := newTips(r)
			if err != nil {
				return reply, err
			}
			reply.Tips, reply.Stashed = append(reply.Tips, tips...), reply.Stashed || hasStash(r)
			reply.WorkTrees = append(reply.WorkTrees, changedWorkTrees(r)...)
		}
	}
	if req.Flush && len(changed) > 0 {
		if err := g.flush(); err != nil {
			return reply, err
		}
	}
	if writeList(l.out, changed); req.Output {
		writeList(l.out, found.folders)
		for _, path := range req.Only {
			if _, err := os.Lstat(filepath.Join(g.dir, path)); err != nil {
				reply.Missing = append(reply.Missing, path)
			}
		}
	}
	return reply, l.out.Flush()
}

// differences returns the version in files of each path at which two sorted lists
// differ. What could not be seen is not taken for deleted.
func differences(bases, files []file, unseen scope) (changed []file) {
	for len(files)+len(bases) > 0 {
		switch {
		case len(files) == 0 || len(bases) > 0 && bases[0].path < files[0].path:
			if !unseen.covers(bases[0].path) {
				changed = append(changed, file{path: bases[0].path})
			}
			bases = bases[1:]
		case len(bases) == 0 || files[0].path < bases[0].path:
			changed, files = append(changed, files[0]), files[1:]
		default:
			if files[0].Entry != bases[0].Entry {
				changed = append(changed, files[0])
			}
			files, bases = files[1:], bases[1:]
		}
	}
	for i := range changed {
		changed[i].stamp = 0
	}
	return changed
}

// identify reads only the files that have changed since they were last read or written.
func (g guest) identify(found []listed, w *walker) ([]file, error) {
	t, err := openTree(g.dir)
	if err != nil {
		return nil, err
	}
	defer t.close()
	if w.isOutput {
		t.through = w.only
	}
	isAll := w.only == nil
	cached, stale := map[uint64]file{}, false
	if isAll || slices.ContainsFunc(found, func(f listed) bool { return f.size > maxText }) || len(found) > 100 {
		cached = g.recall()
	}
	files := make([]file, len(found))
	for i, f := range found {
		if was, ok := cached[f.stamp]; ok && was.path == f.path {
			f.ID = was.ID
		} else if f.size > largeFile && !has(w.known, f.path) {
			f.stamp = 0
		} else if err := t.identify(&f.stat); isFleeting(err) {
			f.stamp = 0
		} else if err != nil {
			return nil, err
		} else {
			stale = stale || f.stamp != 0
		}
		files[i] = f.file
	}
	if stale && isAll {
		g.remember(files, os.O_TRUNC)
	}
	return files, nil
}

// recall returns the cache by stamp. A crash can only have cut it short.
func (g guest) recall() map[uint64]file {
	cached := map[uint64]file{}
	in, err := os.Open(g.cache)
	if err != nil {
		return cached
	}
	defer in.Close()
	for r := bufio.NewReaderSize(in, 64<<10); ; {
		f, err := readRecord(r)
		if err != nil || f.stamp == 0 {
			return cached
		}
		cached[f.stamp] = f
	}
}

// remember may fail, as on a full disk, at the cost of some reading.
func (g guest) remember(files []file, how int) {
	_ = os.MkdirAll(filepath.Dir(g.cache), 0o755)
	f, err := os.OpenFile(g.cache, os.O_WRONLY|os.O_CREATE|how, 0o644)
	if err != nil {
		return
	}
	defer f.Close()
	out := bufio.NewWriterSize(f, 64<<10)
	for _, f := range files {
		if f.stamp != 0 {
			_, _ = out.Write(appendRecord(out.AvailableBuffer(), f))
		}
	}
	_ = out.Flush()
}
