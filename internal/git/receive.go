package git

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/sys/unix"
)

const (
	bundleV2 = "# v2 git bundle"
	bundleV3 = "# v3 git bundle"
)

// Limits bound what a bundle can make its reader do.
type Limits struct {
	Bundle   int64 // bytes as sent
	Objects  int   // in one bundle
	Object   int64 // bytes of one file, folder listing or commit
	Expanded int64 // bytes of all objects in a bundle, and of all files in a commit
	Files    int   // files and folders in one commit
	// Partial lets a commit refer to files that a partial clone has not fetched.
	Partial bool
	// SmallCommits enforces maxCommit, maxCommits and maxParents.
	SmallCommits bool
}

// git has no such limits, so a vault's own history may exceed them.
const (
	maxCommit  = 1 << 20   // bytes of one commit
	maxCommits = 128 << 20 // bytes of a bundle's commits, which a walk of its history must read
	maxParents = 64
)

// VaultLimits returns what a vault may hold, and so what a remote may send.
func VaultLimits() Limits {
	return Limits{Bundle: 4 << 30, Objects: 5_000_000, Object: 64 << 20, Expanded: 256 << 30, Files: 1_000_000}
}

// ErrLimit reports something past one of the Limits.
var ErrLimit = errors.New("past the limit")

func tooLarge(what string, limit int64) error {
	return fmt.Errorf("%s is %w of %s", what, ErrLimit, humanize.IBytes(uint64(limit)))
}

// Receive adds the objects of an untrusted bundle to the batch, and returns the commit that
// its first ref names. No memory is allocated for a size that the bundle only declares. On
// success, that commit's history is complete and safe to check out, and the bundle has added
// nothing else. On failure, discard the batch.
func (b *Batch) Receive(ctx context.Context, bundle io.Reader, limits Limits) (ID, error) {
	spool, err := b.repo.tempFile()
	if err != nil {
		return ID{}, err
	}
	defer removeTemp(spool)
	n, err := io.Copy(spool, io.LimitReader(bundle, limits.Bundle+1))
	if err != nil {
		return ID{}, err
	}
	if n > limits.Bundle {
		return ID{}, tooLarge("the bundle", limits.Bundle)
	}
	data, err := mapFile(spool)
	if err != nil {
		return ID{}, err
	}
	defer func() { _ = unix.Munmap(data) }()

	tip, pack, err := parseBundle(data)
	if err != nil {
		return ID{}, err
	}
	r := receiver{Batch: b, limits: limits, ids: map[int64]ID{}, waiting: map[baseRef][]pending{}, fresh: map[ID]freshObject{}}
	if err := r.readPack(ctx, pack); err != nil {
		return ID{}, err
	}
	return tip, r.verify(ctx, tip)
}

// parseBundle skips the prerequisites, because verify finds any missing object.
func parseBundle(data []byte) (tip ID, pack []byte, err error) {
	const longestHeader = 1 << 20
	end := bytes.Index(data[:min(len(data), longestHeader)], []byte("\n\n"))
	lines := strings.Split(string(data[:max(end, 0)]), "\n")
	if lines[0] != bundleV2 && lines[0] != bundleV3 {
		return ID{}, nil, errors.New("it is not a git bundle")
	}
	for _, line := range lines[1:] {
		switch {
		case line[0] == '-', line == "@object-format=sha1":
		case line[0] == '@':
			return ID{}, nil, fmt.Errorf("it needs the git capability %.40q", line[1:])
		case tip.IsZero():
			id, _, _ := strings.Cut(line, " ")
			if tip, err = ParseID(id); err != nil {
				return ID{}, nil, err
			}
		}
	}
	pack = data[end+2:]
	if tip.IsZero() || len(pack) < packHeader+idSize || !bytes.HasPrefix(pack, []byte(packMagic)) {
		return ID{}, nil, errors.New("it holds no history")
	}
	pack, sum := pack[:len(pack)-idSize], pack[len(pack)-idSize:]
	if sha1.Sum(pack) != [idSize]byte(sum) {
		return ID{}, nil, errors.New("its checksum is wrong")
	}
	return tip, pack, nil
}

type receiver struct {
	*Batch
	limits   Limits
	expanded int64
	commits  int64                      // their bytes
	ids      map[int64]ID               // by offset in the incoming pack
	waiting  map[baseRef][]pending      // deltas that came before their base
	fresh    map[ID]freshObject         // new to us, and not yet found in the history
	promised map[ID]plumbing.ObjectType // named by the history that it builds on, but not held
}

type baseRef struct {
	offset int64
	id     ID
}

type pending struct {
	packEntry
	offset int64
}

type freshObject struct {
	kind plumbing.ObjectType
	size int64
}

func (r *receiver) readPack(ctx context.Context, pack []byte) error {
	count := int(binary.BigEndian.Uint32(pack[len(packMagic):]))
	if count > r.limits.Objects {
		return fmt.Errorf("its %d objects are %w of %d", count, ErrLimit, r.limits.Objects)
	}
	for e, err := range inflateAll(pack, count, r.limits.Object) {
		if err != nil {
			return err
		}
		if err := r.countBytes(ctx, uint64(e.size)); err != nil {
			return err
		}
		if err := r.accept(ctx, e.pending, e.data); err != nil {
			return err
		}
	}
	if len(r.waiting) > 0 {
		return fmt.Errorf("the base of a delta %w", errMissing)
	}
	return nil
}

// countBytes charges an object against the limits before memory is allocated for it.
func (r *receiver) countBytes(ctx context.Context, size uint64) error {
	if size > uint64(r.limits.Object) {
		return tooLarge("an object of "+humanize.IBytes(size), r.limits.Object)
	}
	if r.expanded += int64(size); r.expanded > r.limits.Expanded {
		return tooLarge("its content", r.limits.Expanded)
	}
	return context.Cause(ctx)
}

// accept stores e if its base is known, and then whatever waited for e.
func (r *receiver) accept(ctx context.Context, e pending, data []byte) error {
	if e.kind.IsDelta() {
		if base := cmp.Or(r.ids[e.baseOffset], e.baseID); base.IsZero() || !r.Has(base) {
			ref := baseRef{e.baseOffset, e.baseID}
			r.waiting[ref] = append(r.waiting[ref], e)
			return nil
		}
	}
	var ready []pending
	for {
		id, err := r.store(ctx, e.packEntry, data)
		if err != nil {
			return err
		}
		r.ids[e.offset] = id
		for _, ref := range []baseRef{{offset: e.offset}, {id: id}} {
			ready = append(ready, r.waiting[ref]...)
			delete(r.waiting, ref)
		}
		if len(ready) == 0 {
			return nil
		}
		e, ready = ready[len(ready)-1], ready[:len(ready)-1]
		if data, err = e.inflate(); err != nil {
			return err
		}
	}
}

func (r *receiver) store(ctx context.Context, e packEntry, data []byte) (ID, error) {
	obj := object{e.kind, data}
	if e.kind.IsDelta() {
		e.baseID = cmp.Or(r.ids[e.baseOffset], e.baseID)
		_, n := binary.Uvarint(data)
		size, m := binary.Uvarint(data[max(n, 0):])
		if n <= 0 || m <= 0 {
			return ID{}, errBadEntry
		}
		base, err := r.read(e.baseID)
		if err != nil {
			return ID{}, err
		}
		// A tiny delta can still cost the reading of a huge base.
		if err := r.countBytes(ctx, max(size, uint64(len(base.data)))); err != nil {
			return ID{}, err
		}
		if obj, err = base.patch(data); err != nil {
			return ID{}, errBadEntry
		}
	}
	id := plumbing.ComputeHash(obj.kind, obj.data)
	if r.Has(id) {
		return id, nil
	}
	if obj.kind == plumbing.CommitObject && r.limits.SmallCommits {
		if err := r.checkCommit(id, obj.data); err != nil {
			return ID{}, err
		}
	}
	r.fresh[id] = freshObject{obj.kind, int64(len(obj.data))}
	r.hold(id, obj)
	if e.kind.IsDelta() || obj.kind != plumbing.BlobObject {
		r.cache.put(id, obj)
	}
	if base, inside := r.lookup(e.baseID); e.kind.IsDelta() && (!inside || base.chain >= maxChain) {
		e = deflated(obj.kind, obj.data) // a pack on disk must stand alone
	}
	return id, r.add(id, e)
}

func (r *receiver) checkCommit(id ID, data []byte) error {
	header, _, _ := bytes.Cut(data, []byte("\n\n"))
	switch r.commits += int64(len(data)); {
	case len(data) > maxCommit:
		return tooLarge("the message of commit "+Short(id), maxCommit)
	case bytes.Count(header, []byte("\nparent ")) > maxParents:
		return fmt.Errorf("the number of parents of commit %s is %w of %d", Short(id), ErrLimit, maxParents)
	case r.commits > maxCommits:
		return tooLarge("the size of its commit messages", maxCommits)
	default:
		return nil
	}
}

// Has reports whether the batch or its repository holds id. For a commit, that
// means its whole history.
func (b *Batch) Has(id ID) bool {
	_, ok := b.lookup(id)
	return ok || b.repo.Has(id)
}
