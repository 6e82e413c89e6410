package workcopy

import (
	"bufio"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// largeFile is the size above which a survey does not hash a new file. Such a file is seldom
// wanted, and there is no version to compare it with.
const largeFile = 64 << 20

func (g server) survey(s *wire.Stream, req wire.SurveyRequest) (reply wire.Surveyed, err error) {
	l := protocol.NewConn(s)
	bases, err := filetree.ReadList(l.In, filetree.MaxListed)
	if err != nil {
		return reply, err
	}
	w := filetree.Walker{
		Dir: g.dir, Getenv: os.Getenv, Rules: hide.NewRules(req.Hide, req.Include),
		IsGuest: true, Only: filetree.NewScope(req.Only), IsOutput: req.Output, Known: filetree.Paths(bases),
	}
	found, err := w.Walk(context.Background(), filetree.NewTopDir(req))
	if err != nil {
		return reply, err
	}
	files, err := g.hashFiles(found.Files, &w)
	if err != nil {
		return reply, err
	}
	changed := filetree.Diff(bases, files, filetree.HiddenScope(found.Hidden))
	for _, q := range req.Repos {
		position, own := g.repoPosition(q)
		if reply.HeadStates = append(reply.HeadStates, position); position.Present && len(changed) > 0 && (len(own) > 0 || q.Applied != "") {
			c, _ := g.clone(q.Repo)
			c.flagVersions(changed, q, position, own)
		}
	}
	for _, r := range found.Repos {
		if len(changed) > 0 {
			_ = r.Tracked(func(e git.Staged) { // a damaged index must not stop the files from being applied
				if i, ok := slices.BinarySearchFunc(changed, filetree.File{Path: r.Path + e.Path}, filetree.ByPath); ok && e.Unmerged {
					changed[i].Stamp |= protocol.FlagUnmerged
				} else if ok && e.ID == changed[i].ID {
					changed[i].Stamp |= protocol.FlagStaged
				}
			})
		}
		if w.Only == nil {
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
	if filetree.WriteList(l.Out, changed); req.Output {
		filetree.WriteList(l.Out, found.Folders)
		for _, path := range req.Only {
			if _, err := os.Lstat(filepath.Join(g.dir, path)); err != nil {
				reply.Missing = append(reply.Missing, path)
			}
		}
	}
	return reply, l.Out.Flush()
}

// hashFiles fills in blob IDs. It reads only the files whose stamp is not in the cache.
func (g server) hashFiles(found []filetree.ListedFile, w *filetree.Walker) ([]filetree.File, error) {
	t, err := filetree.Open(g.dir)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	if w.IsOutput {
		t.FollowLinksTo = w.Only
	}
	isAll := w.Only == nil
	cached, stale := map[uint64]filetree.File{}, false
	if isAll || slices.ContainsFunc(found, func(f filetree.ListedFile) bool { return f.Size > filetree.MaxText }) || len(found) > 100 {
		cached = g.loadHashes()
	}
	files := make([]filetree.File, len(found))
	for i, f := range found {
		if was, ok := cached[f.Stamp]; ok && was.Path == f.Path {
			f.ID = was.ID
		} else if f.Size > largeFile && !filetree.HasPath(w.Known, f.Path) {
			f.Stamp = 0
		} else if err := t.Hash(&f.Stat); filetree.IsRace(err) {
			f.Stamp = 0
		} else if err != nil {
			return nil, err
		} else {
			stale = stale || f.Stamp != 0
		}
		files[i] = f.File
	}
	if stale && isAll {
		g.saveHashes(files, os.O_TRUNC)
	}
	return files, nil
}

// loadHashes returns the cache, keyed by stamp. A crash can only have truncated it.
func (g server) loadHashes() map[uint64]filetree.File {
	cached := map[uint64]filetree.File{}
	in, err := os.Open(g.cache)
	if err != nil {
		return cached
	}
	defer in.Close()
	for r := bufio.NewReaderSize(in, 64<<10); ; {
		f, err := filetree.ReadRecord(r)
		if err != nil || f.Stamp == 0 {
			return cached
		}
		cached[f.Stamp] = f
	}
}

// saveHashes writes to the cache. It ignores errors such as a full disk, which only make a
// later survey read more.
func (g server) saveHashes(files []filetree.File, how int) {
	_ = os.MkdirAll(filepath.Dir(g.cache), 0o755)
	f, err := os.OpenFile(g.cache, os.O_WRONLY|os.O_CREATE|how, 0o644)
	if err != nil {
		return
	}
	defer f.Close()
	out := bufio.NewWriterSize(f, 64<<10)
	for _, f := range files {
		if f.Stamp != 0 {
			_, _ = out.Write(filetree.AppendRecord(out.AvailableBuffer(), f))
		}
	}
	_ = out.Flush()
}
