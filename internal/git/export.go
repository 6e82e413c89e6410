package git

import (
	"bytes"
	"container/heap"
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sync/errgroup"
)

// Wanted lists the objects that a copy of a repository needs, and those that it already has.
type Wanted struct {
	// Tips are commits, tags or trees, and Blobs are files.
	Tips, Blobs []ID
	// Held are commits and tags whose whole history the copy has.
	Held []ID
}

// Export returns files that hold exactly the wanted objects, keyed by their names in an
// objects directory. A pack that is wanted whole is returned in place. Parts of other packs
// are copied to a new pack below the folder scratch.
//
// Objects that the repository lacks are skipped, as a partial clone requires.
func (r *Repo) Export(ctx context.Context, wanted Wanted, scratch string) (map[string]string, error) {
	ids, err := r.reachable(ctx, wanted)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	addPack := func(path string) {
		for _, ext := range []string{".pack", ".idx", ".promisor"} {
			if exists(path + ext) {
				files["pack/"+filepath.Base(path)+ext] = path + ext
			}
		}
	}
	var out *packWriter
	isPromised := false
	for _, p := range r.store.list() {
		var places []int
		for i := 0; i < p.count && len(ids) > 0; i++ {
			if _, ok := ids[p.id(i)]; ok {
				delete(ids, p.id(i))
				places = append(places, i)
			}
		}
		if len(places) == p.count {
			addPack(p.path)
		} else if len(places) > 0 {
			if out == nil {
				if out, err = (&Repo{temp: scratch + "/"}).newPackWriter(""); err != nil {
					return nil, err
				}
				defer out.discard()
			}
			if err := r.copyEntries(out, p, places); err != nil {
				return nil, err
			}
			isPromised = isPromised || exists(p.path+".promisor")
		}
	}
	for id := range ids {
		if path, name := r.store.loosePath(id), id.String(); exists(path) {
			files[name[:2]+"/"+name[2:]] = path
		}
	}
	// git may have packed an object since the walk read it.
	known := r.store.list()
	if err := r.store.rescan(); err != nil {
		return nil, err
	} else if !slices.Equal(known, r.store.list()) {
		return r.Export(ctx, wanted, scratch)
	}
	if out == nil {
		return files, nil
	}
	d := &objectStore{dir: scratch}
	defer d.close()
	if err := os.MkdirAll(filepath.Join(scratch, "pack"), 0o700); err != nil {
		return nil, err
	}
	path, err := out.install(d)
	if err == nil && isPromised {
		err = os.WriteFile(path+".promisor", nil, 0o600)
	}
	addPack(path)
	return files, err
}

// copyEntries keeps a delta only if its base is copied too, since the base may be a secret.
func (r *Repo) copyEntries(out *packWriter, p *pack, places []int) error {
	slices.SortFunc(places, func(a, b int) int { return int(p.offset(a) - p.offset(b)) })
	for _, i := range places {
		e, err := p.stored(i)
		if err == nil && e.kind.IsDelta() && !out.has(e.baseID) {
			var obj object
			obj, err = r.store.read(p.id(i))
			e = deflated(obj.kind, obj.data)
		}
		if err == nil {
			err = out.add(p.id(i), e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// exportWalk is a walk of the objects that a copy lacks.
type exportWalk struct {
	*Repo
	commits map[ID]*walkedCommit
	queue   commitQueue
	// lacking counts the commits in the queue that are not known to be held.
	lacking int

	mu   sync.RWMutex
	seen map[ID]bool // whether each object is to be sent
}

type walkedCommit struct {
	tree         ID
	parents      []ID
	when         int64
	held, queued bool
}

func (r *Repo) reachable(ctx context.Context, wanted Wanted) (map[ID]bool, error) {
	w := &exportWalk{Repo: r, commits: map[ID]*walkedCommit{}, seen: map[ID]bool{}}
	var trees, heldTrees []ID
	for i, id := range slices.Concat(wanted.Held, wanted.Tips) {
		tree, err := w.start(id, i < len(wanted.Held))
		if err != nil {
			return nil, err
		}
		trees = append(trees, tree)
	}
	var order []*walkedCommit
	// Dates only order the walk. A wrong date can cause a held commit to be sent again.
	for w.lacking > 0 && ctx.Err() == nil {
		c := heap.Pop(&w.queue).(*walkedCommit)
		if c.queued = false; !c.held {
			w.lacking, order = w.lacking-1, append(order, c)
		}
		for _, parent := range c.parents {
			if err := w.enqueue(parent, c.held); err != nil {
				return nil, err
			}
		}
	}
	for _, c := range order {
		if c.held {
			continue
		}
		trees = append(trees, c.tree)
		for _, id := range c.parents {
			if parent := w.commits[id]; parent != nil && parent.held {
				heldTrees = append(heldTrees, parent.tree)
			}
		}
	}
	for id, c := range w.commits {
		w.seen[id] = !c.held
	}
	if err := errors.Join(w.addTrees(ctx, heldTrees, false), w.addTrees(ctx, trees, true)); err != nil {
		return nil, err
	}
	for _, id := range wanted.Blobs {
		w.claim(id, true)
	}
	for id, isWanted := range w.seen {
		if !isWanted {
			delete(w.seen, id)
		}
	}
	return w.seen, context.Cause(ctx)
}

// start follows tags to a commit, which it queues, or to a tree, which it returns.
func (w *exportWalk) start(id ID, held bool) (tree ID, err error) {
	for {
		if _, done := w.seen[id]; done || w.commits[id] != nil || !w.Has(id) {
			return ID{}, nil
		}
		obj, err := w.read(id)
		switch {
		case err != nil:
			return ID{}, err
		case obj.kind == plumbing.CommitObject:
			return ID{}, w.enqueue(id, held)
		case obj.kind == plumbing.TreeObject && !held:
			return id, nil
		}
		w.seen[id] = !held
		target, _, _ := bytes.Cut(bytes.TrimPrefix(obj.data, []byte("object ")), []byte("\n"))
		if id, _ = ParseID(string(target)); obj.kind != plumbing.TagObject {
			return ID{}, nil
		}
	}
}

func (w *exportWalk) enqueue(id ID, held bool) error {
	c := w.commits[id]
	switch {
	case c == nil:
		obj, err := w.read(id)
		if errors.Is(err, errMissing) {
			return nil
		} else if err != nil {
			return err
		}
		c = &walkedCommit{}
		c.tree, c.parents, c.when = commitLinks(obj.data)
		if w.commits[id] = c; !held {
			w.lacking++
		}
	case c.held || !held:
		return nil
	case c.queued:
		w.lacking--
	}
	if c.held = held; !c.queued {
		c.queued = true
		heap.Push(&w.queue, c)
	}
	return nil
}

// addTrees gives each CPU consecutive commits, because neighbouring trees share delta bases.
func (w *exportWalk) addTrees(ctx context.Context, trees []ID, isWanted bool) error {
	var group errgroup.Group
	for share := range slices.Chunk(trees, max(len(trees)/runtime.GOMAXPROCS(0)+1, 64)) {
		group.Go(func() error {
			for _, id := range share {
				if id.IsZero() || ctx.Err() != nil || !w.claim(id, isWanted) {
					continue
				}
				if err := w.addTree(id, isWanted); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// claim reports whether id is new to the walk.
func (w *exportWalk) claim(id ID, isWanted bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, done := w.seen[id]
	if !done {
		w.seen[id] = isWanted
	}
	return !done
}

func (w *exportWalk) addTree(id ID, isWanted bool) error {
	data, err := w.readAs(plumbing.TreeObject, id)
	if errors.Is(err, errMissing) {
		return nil
	} else if err != nil {
		return err
	}
	var fresh []Entry
	w.mu.RLock()
	for e := range rawEntries(data) {
		if _, done := w.seen[e.ID]; !done && e.Mode != filemode.Submodule {
			fresh = append(fresh, e.Entry)
		}
	}
	w.mu.RUnlock()
	for _, e := range fresh {
		if w.claim(e.ID, isWanted) && e.isDir() {
			if err := w.addTree(e.ID, isWanted); err != nil {
				return err
			}
		}
	}
	return nil
}

type rawEntry struct {
	name []byte
	Entry
}

// rawEntries reads a tree without allocating, up to any malformed entry.
func rawEntries(data []byte) iter.Seq[rawEntry] {
	return func(yield func(rawEntry) bool) {
		for {
			space, end := bytes.IndexByte(data, ' '), bytes.IndexByte(data, 0)
			if space < 0 || end < space || len(data) < end+1+idSize {
				return
			}
			e := rawEntry{data[space+1 : end], Entry{ID: ID(data[end+1:])}}
			for _, digit := range data[:space] {
				e.Mode = e.Mode<<3 | filemode.FileMode(digit-'0')
			}
			if e.Mode == filemode.Deprecated {
				e.Mode = filemode.Regular
			}
			if data = data[end+1+idSize:]; !yield(e) {
				return
			}
		}
	}
}

// commitQueue is a heap with the newest commit on top.
type commitQueue []*walkedCommit

func (q commitQueue) Len() int           { return len(q) }
func (q commitQueue) Less(i, j int) bool { return q[i].when > q[j].when }
func (q commitQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *commitQueue) Push(c any)        { *q = append(*q, c.(*walkedCommit)) }

func (q *commitQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
