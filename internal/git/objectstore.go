package git

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// objectStore is the objects directory. It is safe for concurrent use.
type objectStore struct {
	dir      string
	borrowed []string // its alternates, which are only read
	cache    cache[packPlace]
	held     atomic.Pointer[map[ID][]byte] // see Batch.Hold

	mu      sync.RWMutex
	packs   []*pack
	retired []*pack // deleted, but a reader may still be using them
}

type packPlace struct {
	pack   *pack
	offset int64
}

// rescan catches up with packs that were added or removed.
func (d *objectStore) rescan() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var files []string
	for _, dir := range append([]string{d.dir}, d.borrowed...) {
		entries, err := os.ReadDir(filepath.Join(dir, "pack"))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			files = append(files, filepath.Join(dir, "pack", entry.Name()))
		}
	}
	var packs []*pack
	for _, file := range files {
		path, ok := strings.CutSuffix(file, ".idx")
		if !ok || !strings.HasPrefix(filepath.Base(file), "pack-") {
			continue
		}
		if at := slices.IndexFunc(d.packs, func(p *pack) bool { return p.path == path }); at >= 0 {
			packs = append(packs, d.packs[at])
		} else if p, err := openPack(path); err == nil {
			packs = append(packs, p)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, p := range d.packs {
		if !slices.Contains(packs, p) {
			d.retired = append(d.retired, p)
		}
	}
	slices.SortFunc(packs, func(a, b *pack) int { return len(b.data) - len(a.data) })
	d.packs = packs
	return nil
}

// list returns the packs, largest first.
func (d *objectStore) list() []*pack {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.packs
}

func (d *objectStore) close() {
	for _, p := range append(d.retired, d.packs...) {
		p.close()
	}
	d.packs, d.retired = nil, nil
}

// locate returns the pack that holds id and the position in its index, or nil.
func (d *objectStore) locate(id ID) (*pack, int) {
	for _, p := range d.list() {
		if i, ok := p.find(id); ok {
			return p, i
		}
	}
	return nil, 0
}

func (d *objectStore) loosePath(id ID) string {
	name := id.String()
	name = "/" + name[:2] + "/" + name[2:]
	for _, dir := range d.borrowed {
		if exists(dir + name) {
			return dir + name
		}
	}
	return d.dir + name
}

var errMissing = errors.New("is missing")

func (d *objectStore) read(id ID) (object, error) {
	if held := d.held.Load(); held != nil {
		if data, ok := (*held)[id]; ok {
			return object{plumbing.BlobObject, data}, nil
		}
	}
	// A repack can move an object between any two of these lookups.
	for range 3 {
		if p, i := d.locate(id); p != nil {
			obj, err := d.unpack(p, p.offset(i), 0)
			if err != nil {
				err = fmt.Errorf("object %s in %s.pack is damaged: %w", id, p.path, err)
			}
			return obj, err
		}
		if obj, err := readLoose(d.loosePath(id)); !errors.Is(err, fs.ErrNotExist) {
			return obj, err
		}
		if err := d.rescan(); err != nil {
			return object{}, err
		}
	}
	return object{}, fmt.Errorf("object %s %w", id, errMissing)
}

func (d *objectStore) unpack(p *pack, offset int64, depth int) (object, error) {
	const deepest = 4095 // that git writes
	if obj, ok := d.cache.get(packPlace{p, offset}); ok {
		return obj, nil
	}
	e, err := parseEntry(p.data, offset)
	if err != nil || depth > deepest {
		return object{}, errBadEntry
	}
	obj := object{kind: e.kind}
	if obj.data, err = e.inflate(); err != nil {
		return object{}, err
	}
	if e.kind.IsDelta() {
		if i, ok := p.find(e.baseID); ok {
			e.baseOffset = p.offset(i)
		}
		base, err := d.unpack(p, e.baseOffset, depth+1)
		if err != nil {
			return object{}, err
		}
		if obj, err = base.patch(obj.data); err != nil {
			return object{}, err
		}
	}
	if depth > 0 || obj.kind != plumbing.BlobObject {
		d.cache.put(packPlace{p, offset}, obj)
	}
	return obj, nil
}

func (o object) patch(delta []byte) (object, error) {
	data, err := packfile.PatchDelta(o.data, delta)
	return object{o.kind, data}, err
}

func readLoose(path string) (object, error) {
	f, err := os.Open(path)
	if err != nil {
		return object{}, err
	}
	defer f.Close()
	var all []byte
	z, err := openZlib(bufio.NewReader(f))
	if err == nil {
		defer inflaters.Put(z)
		all, err = io.ReadAll(z)
	}
	header, data, _ := bytes.Cut(all, []byte{0})
	name, size, _ := strings.Cut(string(header), " ")
	kind, badKind := plumbing.ParseObjectType(name)
	if err != nil || badKind != nil || size != strconv.Itoa(len(data)) {
		return object{}, fmt.Errorf("%s is damaged", path)
	}
	return object{kind, data}, nil
}

// cache saves resolving a chain of deltas again for each object in it. Walks move steadily
// through history, so emptying the cache when it is full costs little.
type cache[K comparable] struct {
	mu      sync.Mutex
	objects map[K]object
	bytes   int
}

func (c *cache[K]) get(key K) (object, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	obj, ok := c.objects[key]
	return obj, ok
}

func (c *cache[K]) put(key K, obj object) {
	const capacity, overhead = 32 << 20, 100
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.objects == nil || c.bytes > capacity {
		c.objects, c.bytes = map[K]object{}, 0
	}
	c.objects[key] = obj
	c.bytes += len(obj.data) + overhead
}
