// Package guestram saves a guest's RAM at a cost that follows what has changed.
//
// A restored VMM maps its RAM privately from a file, the base. The kernel's page
// tables tell which pages the process has since made its own, and only those are
// read. Those that differ from the base go into a patch, and the base is linked
// beside it. A restore maps the same base, and has the patch written into the new
// process. When a patch would be large, the two are merged into the next base.
//
// A patch leaves out the pages that the guest has given back through its balloon.
// They are free, so its kernel writes to them before it reads them.
package guestram

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/sandbox/sandbox/internal/sparse"
)

// The files of saved RAM: either WholeFile, or the other two. None is ever changed.
const (
	// WholeFile has each byte of RAM at its offset.
	WholeFile = "memory"
	baseFile  = "base" // a link to the WholeFile of an earlier save
	patchFile = "patch"
)

// Saved is RAM on the disk.
type Saved struct {
	// Base is the file for the VMM to map, and Patch is empty if that is all.
	Base, Patch string
}

// In returns the RAM that was saved in dir.
func In(dir string) Saved {
	if _, err := os.Stat(filepath.Join(dir, baseFile)); errors.Is(err, fs.ErrNotExist) {
		return Saved{Base: filepath.Join(dir, WholeFile)}
	}
	return Saved{filepath.Join(dir, baseFile), filepath.Join(dir, patchFile)}
}

// Merge writes all of s, which has a patch, to a new file. It is for a host that
// does not let one process write into another.
func (s Saved) Merge(path string) error {
	if err := sparse.Copy(s.Base, path); err != nil {
		return err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return err
	}
	whole, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(sparse.Apply(whole, s.Patch), whole.Close())
}

// RAM is the memory of one running VM.
type RAM struct {
	// Process is nil until the caller has found the RAM in the VMM, and stays so if it cannot.
	Process *Process
	Size    int64

	mu sync.Mutex // held by Save and Close
	// base has every page that the process shares with a file. It is nil after a boot.
	base *os.File
	// link, if set, keeps a name for base, without which no save could link to it.
	link string
}

// New begins to follow the RAM of a VM that starts from the given base, or boots if that is empty.
// Later saves can build on a base only if link is set: a path that the VMM may not write to.
func New(size int64, base, link string) (*RAM, error) {
	r := &RAM{Size: size, link: link}
	if base == "" {
		r.forgetBase()
		return r, nil
	}
	return r, r.setBase(base)
}

func (r *RAM) setBase(path string) error {
	base, err := os.Open(path)
	if err != nil {
		return err
	}
	// A VMM would map a file that is too short, and its guest would crash later.
	if info, err := base.Stat(); err != nil || info.Size() != r.Size {
		return errors.Join(fmt.Errorf("%s does not hold %d MiB of RAM", path, r.Size>>20), base.Close())
	}
	r.forgetBase()
	if r.base = base; r.link != "" {
		_ = os.Link(path, r.link) // across filesystems, the next save is whole
	}
	return nil
}

func (r *RAM) forgetBase() {
	_ = r.base.Close()
	if r.link != "" {
		_ = os.Remove(r.link)
	}
}

// Close frees the base. It may be repeated.
func (r *RAM) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetBase()
	r.Process.Close()
	r.link = "" // which the next VM may use
}
