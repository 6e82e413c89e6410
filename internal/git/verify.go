package git

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/safefs"
)

const maxDepth = 64

// kindOf returns the type of object that an entry needs in this repository.
func kindOf(mode filemode.FileMode) plumbing.ObjectType {
	switch mode {
	case filemode.Dir:
		return plumbing.TreeObject
	case filemode.Regular, filemode.Executable, filemode.Symlink:
		return plumbing.BlobObject
	default:
		return plumbing.InvalidObject
	}
}

// checkoutSize is the cost of checking out an object. A few small trees that name each other
// many times can expand to billions of files.
type checkoutSize struct {
	kind         plumbing.ObjectType
	bytes        int64
	files, depth int
}

// verify checks the commits that arrived, from tip back to those already held.
func (r *receiver) verify(ctx context.Context, tip ID) error {
	if r.limits.Partial {
		if err := r.findPromised(ctx, tip); err != nil {
			return err
		}
	}
	for stack := []ID{tip}; len(stack) > 0; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c, err := r.Commit(stack[len(stack)-1])
		if err != nil {
			return err
		}
		stack = stack[:len(stack)-1]
		if _, ok := r.fresh[c.ID]; !ok {
			continue
		}
		delete(r.fresh, c.ID)
		stack = append(stack, c.Parents...)
		if _, err := r.measure(c.Tree, plumbing.TreeObject, 0); err != nil {
			return err
		}
	}
	if len(r.fresh) > 0 {
		return fmt.Errorf("it holds %d objects that are no part of its history", len(r.fresh))
	}
	return nil
}

func (r *receiver) measure(id ID, kind plumbing.ObjectType, depth int) (checkoutSize, error) {
	size, known := r.sizes[id]
	var err error
	switch fresh, ok := r.fresh[id]; {
	case known:
	case id.IsZero():
		err = fmt.Errorf("object %s %w", id, errMissing)
	case depth > maxDepth:
	case r.promised[id] != plumbing.InvalidObject:
		size = checkoutSize{kind: r.promised[id]}
	case kind == plumbing.TreeObject:
		size, err = r.measureTree(id, depth)
	case ok:
		size = checkoutSize{kind: fresh.kind, bytes: fresh.size}
	default:
		if record, inside := r.lookup(id); inside { // added by the batch's owner, and not received
			size = checkoutSize{kind: record.kind, bytes: record.size}
		} else {
			size, err = r.repo.sizeOf(id)
		}
	}
	switch {
	case err != nil:
		return size, err
	case depth+size.depth > maxDepth:
		return size, fmt.Errorf("the nesting of its folders is %w of %d", ErrLimit, maxDepth)
	case size.kind != kind:
		return size, fmt.Errorf("object %s is a %s, not a %s", id, size.kind, kind)
	case !known:
		r.sizes[id] = size
		delete(r.fresh, id)
	}
	return size, nil
}

// sizeOf inflates an object only if its header does not tell its size.
func (r *Repo) sizeOf(id ID) (checkoutSize, error) {
	if p, i := r.store.locate(id); p != nil {
		if e, err := parseEntry(p.data, p.offset(i)); err == nil && !e.kind.IsDelta() {
			return checkoutSize{kind: e.kind, bytes: e.size}, nil
		}
	}
	if size, ok := looseSize(r.store.loosePath(id)); ok {
		return size, nil
	}
	obj, err := r.read(id)
	return checkoutSize{kind: obj.kind, bytes: int64(len(obj.data))}, err
}

func looseSize(path string) (size checkoutSize, ok bool) {
	f, err := os.Open(path)
	if err != nil {
		return size, false
	}
	defer f.Close()
	z, err := openZlib(bufio.NewReader(f))
	if err != nil {
		return size, false
	}
	defer inflaters.Put(z)
	var kind string
	if _, err = fmt.Fscanf(z, "%6s %d\x00", &kind, &size.bytes); err == nil {
		size.kind, err = plumbing.ParseObjectType(kind)
	}
	return size, err == nil
}

// IsOversized reports whether the repository holds id, and the object is too large for a
// bundle.
func (r *Repo) IsOversized(id ID) bool {
	size, err := r.sizeOf(id)
	return err == nil && size.bytes > VaultLimits().Object
}

func (r *receiver) measureTree(id ID, depth int) (checkoutSize, error) {
	total := checkoutSize{kind: plumbing.TreeObject}
	entries, err := r.tree(id)
	if err != nil {
		return total, err
	}
	for i, e := range entries {
		if !safefs.ValidName(e.name) {
			return total, fmt.Errorf("it holds the forbidden name %.80q", e.name)
		}
		clash := false
		if e.isDir() {
			_, clash = slices.BinarySearchFunc(entries[:i], treeEntry{name: e.name}, compareEntries)
		}
		if clash || i > 0 && compareEntries(entries[i-1], e) >= 0 {
			return total, fmt.Errorf("tree %s repeats %q or is out of order", id, e.name)
		}
		var size checkoutSize
		if kind := kindOf(e.Mode); kind != plumbing.InvalidObject {
			size, err = r.measure(e.ID, kind, depth+1)
		} else if e.Mode != filemode.Submodule {
			err = fmt.Errorf("%q has the unknown mode %o", e.name, uint32(e.Mode))
		}
		if err != nil {
			return total, err
		}
		total.bytes, total.files, total.depth = total.bytes+size.bytes, total.files+size.files+1, max(total.depth, size.depth+1)
		if total.files > r.limits.Files {
			return total, fmt.Errorf("the number of its files is %w of %d", ErrLimit, r.limits.Files)
		}
		if total.bytes > r.limits.Expanded {
			return total, tooLarge("the size of its files", r.limits.Expanded)
		}
	}
	return total, nil
}
