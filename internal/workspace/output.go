package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
)

// Output is the place for a file or folder that is copied out of a guest whole.
type Output struct {
	// Dir is the folder to copy it into. No link leads there, which a guest might have planted.
	Dir string

	top, name string
	bounds    bounds
	// files are the project's, and seldom needed.
	files func() []listed
}

// MakeRoomFor creates the folder for a guest's output called name.
func (p Project) MakeRoomFor(ctx context.Context, name string) (*Output, error) {
	o := &Output{top: p.Dir, name: name, bounds: p.bounds(), files: sync.OnceValue(func() []listed {
		found, _ := p.list(ctx) // without a listing nothing is vouched for
		return found.files
	})}
	if o.bounds.forbids(name) {
		o.bounds.hide = nil // to name it is to want it
	}
	holds := func(private string) bool { _, ok := within(name, private); return ok }
	forbidden := o.bounds.forbids(name) || slices.ContainsFunc(o.bounds.private, holds)
	for dir := name; dir != "." && !forbidden; dir = path.Dir(dir) {
		forbidden = o.isPrivateFolder(dir)
	}
	if forbidden {
		return nil, hint.With(fmt.Errorf("a sandbox may not write to %s", name), "name a folder that holds only output")
	}
	t, err := openTree(p.Dir)
	if err != nil {
		return nil, err
	}
	defer t.close()
	dir, _, err := t.parent(name, true)
	o.Dir = filepath.Join(p.Dir, dir.path)
	return o, err
}

// Refuses holds an entry of the output, of which "." is the top, to the rules of
// Apply. It returns why that must be left out, or "".
func (o *Output) Refuses(entry string, kind fs.FileMode) string {
	name := path.Join(o.name, entry)
	t, err := openTree(o.top)
	if err != nil {
		return err.Error()
	}
	defer t.close()
	host, err := t.stat(name)
	c := Change{Path: name, base: host.file}
	if c.guest.Mode = filemode.Symlink; kind.IsRegular() {
		c.guest.Mode = filemode.Regular
	}
	switch {
	case err != nil:
		return err.Error()
	case o.bounds.forbids(name),
		kind.IsDir() && (o.isPrivateFolder(name) || strings.EqualFold(path.Base(name), config.FileName)),
		!kind.IsDir() && c.isTrap(t):
		return errRefused.Error()
	case entry != "." && !host.IsZero() && looksSecret(t, host, entry) && !o.isVouchedFor(name):
		return "yours is hidden from the sandbox"
	default:
		return ""
	}
}

func looksSecret(t *tree, f stat, name string) bool {
	if secretName(path.Base(name)) != "" || slices.ContainsFunc(strings.Split(name, "/"), isEnvName) {
		return true
	}
	if f.size > maxKey {
		return false
	}
	data, err := t.read(f.file)
	return err != nil || holdsKey(data)
}

func (o *Output) isVouchedFor(name string) bool {
	files := o.files()
	i, ok := slices.BinarySearchFunc(files, name, func(f listed, name string) int { return strings.Compare(f.path, name) })
	return ok && files[i].vouched
}

// isPrivateFolder knows those that are told by what they hold.
func (o *Output) isPrivateFolder(name string) bool {
	dir := filepath.Join(o.top, name)
	entries, _ := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return memory.IsVault(dir) || isGitDirectory(names) && !o.isVouchedFor(name+"/HEAD")
}
