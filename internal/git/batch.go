package git

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// Batch holds new objects in quarantine. It reads them together with the repository's, but no
// other reader sees them until Keep. Reads and puts may be concurrent.
type Batch struct {
	Objects
	// Author and Committer, if not zero, replace the user's identity in PutCommit.
	Author, Committer Identity
	// Hold is how many bytes of received files may stay in memory until the repository is
	// closed, so that a checkout need not inflate them again.
	Hold int64

	held  map[ID][]byte
	repo  *Repo
	purge string // the purge mark when the batch began
	cache cache[ID]
	// sizes caches what Receive has verified, so that only the first of several bundles has its
	// whole tree checked.
	sizes map[ID]checkoutSize

	mu   sync.Mutex
	pack *packWriter // nil while the batch is empty
}

// NewBatch returns an empty batch, which the caller must Discard.
func (r *Repo) NewBatch() *Batch {
	b := &Batch{repo: r, purge: r.lastPurge(), sizes: map[ID]checkoutSize{}}
	b.Objects = Objects{b.readObject}
	return b
}

// PutBlob adds the content of a file.
func (b *Batch) PutBlob(data []byte) (ID, error) {
	if limit := VaultLimits().Object; int64(len(data)) > limit {
		return ID{}, tooLarge("the size of a file", limit)
	}
	return b.put(object{plumbing.BlobObject, data})
}

// PutCommit adds a commit by the user. It skips zero parents.
func (b *Batch) PutCommit(tree ID, message string, parents ...ID) (ID, error) {
	user, now := b.repo.workTree.author(), time.Now()
	author, committer := Signature{cmp.Or(b.Author, user), now}, Signature{cmp.Or(b.Committer, user), now}
	c := Commit{Tree: tree, Parents: parents, Author: author, Committer: committer, Message: message}
	return b.put(object{plumbing.CommitObject, c.encode()})
}

// PutCopy adds a commit like c, whose ID is the same wherever and whenever it is made.
func (b *Batch) PutCopy(c Commit) (ID, error) {
	c.Author.When, c.Committer.When = c.Author.When.UTC(), c.Committer.When.UTC()
	return b.put(object{plumbing.CommitObject, c.encode()})
}

func (b *Batch) put(obj object) (ID, error) {
	id := plumbing.ComputeHash(obj.kind, obj.data)
	if p, _ := b.repo.store.locate(id); p != nil {
		return id, nil
	}
	return id, b.add(id, deflated(obj.kind, obj.data))
}

func (b *Batch) add(id ID, e packEntry) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pack == nil {
		if b.pack, err = b.repo.newPackWriter(""); err != nil {
			return err
		}
	}
	if b.pack.has(id) {
		return nil
	}
	return b.pack.add(id, e)
}

func (b *Batch) lookup(id ID) (record written, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pack != nil {
		record, ok = b.pack.written[id]
	}
	return record, ok
}

func (b *Batch) readObject(id ID) (object, error) {
	if obj, ok := b.cache.get(id); ok {
		return obj, nil
	}
	if _, ok := b.lookup(id); !ok {
		return b.repo.store.read(id)
	}
	b.mu.Lock()
	e, err := b.pack.entry(id)
	b.mu.Unlock()
	if err != nil {
		return object{}, err
	}
	obj := object{kind: e.kind}
	if obj.data, err = e.inflate(); err == nil && e.kind.IsDelta() {
		var base object
		if base, err = b.readObject(e.baseID); err == nil {
			obj, err = base.patch(obj.data)
		}
	}
	if err == nil {
		b.cache.put(id, obj)
	}
	return obj, err
}

// Retain drops what the history of tips does not need, so that Keep leaves no
// trace of it.
func (b *Batch) Retain(tips ...ID) error {
	kept := b.repo.NewBatch()
	defer kept.Discard()
	for stack := slices.Clone(tips); len(stack) > 0; {
		id := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		_, isNew := b.lookup(id)
		if _, done := kept.lookup(id); done || !isNew {
			continue
		}
		obj, err := b.read(id)
		if err != nil {
			return err
		}
		// Store the whole object, because a delta's base may be among the dropped objects.
		if err := kept.add(id, deflated(obj.kind, obj.data)); err != nil {
			return err
		}
		named, err := b.namedBy(id, obj.kind)
		if err != nil {
			return err
		}
		stack = append(stack, named...)
	}
	b.pack, kept.pack, b.held, b.cache = kept.pack, b.pack, nil, cache[ID]{}
	clear(b.sizes)
	return nil
}

// namedBy returns the objects that id refers to.
func (o Objects) namedBy(id ID, kind plumbing.ObjectType) (ids []ID, err error) {
	switch kind {
	case plumbing.CommitObject:
		c, err := o.Commit(id)
		return append(c.Parents, c.Tree), err
	case plumbing.TreeObject:
		entries, err := o.tree(id)
		for _, e := range entries {
			ids = append(ids, e.ID)
		}
		return ids, err
	}
	return nil, nil
}

// Keep makes the batch a durable part of the repository, and empties it.
func (b *Batch) Keep() error {
	if err := b.checkNotPurged(); err != nil || b.pack == nil {
		return err
	}
	defer b.Discard()
	_, err := b.pack.install(b.repo.store)
	if held := b.held; err == nil && held != nil {
		b.repo.store.held.Store(&held)
	}
	return err
}

func (b *Batch) hold(id ID, obj object) {
	if size := int64(len(obj.data)); obj.kind == plumbing.BlobObject && size < b.Hold {
		if b.held == nil {
			b.held = map[ID][]byte{}
		}
		b.held[id], b.Hold = obj.data, b.Hold-size
	}
}

// Discard drops what was not kept.
func (b *Batch) Discard() {
	if b.pack != nil {
		b.pack.discard()
	}
	b.pack, b.held, b.cache, b.purge = nil, nil, cache[ID]{}, b.repo.lastPurge()
	clear(b.sizes)
}
