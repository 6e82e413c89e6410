package kmod

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/sandbox/sandbox/internal/wire"
)

// Serve answers a guest's requests for modules from the archive in file, until a call fails.
// It does not open the file before the first.
func Serve(ctx context.Context, guest wire.Opener, file string) {
	var opened *zip.ReadCloser
	open := sync.OnceValues(func() (a archive, err error) {
		if opened, err = zip.OpenReader(file); err != nil {
			return a, errors.New("the host has no modules for this kernel")
		}
		return readArchive(opened)
	})
	for err := error(nil); err == nil; {
		_, err = wire.Modules.Converse(ctx, guest, wire.None{}, func(s *wire.Stream) (wire.None, error) {
			want, err := wire.ReceiveData[wire.ModuleWish](s)
			if err != nil {
				return wire.None{}, err
			}
			var modules []wire.Module
			a, problem := open()
			if problem == nil {
				modules, problem = a.find(want)
			}
			if err := wire.SendModules(s, modules, problem); err != nil {
				return wire.None{}, err
			}
			return wire.Modules.Reply(s)
		})
	}
	if opened != nil {
		_ = opened.Close()
	}
}

type archive struct {
	files fs.FS
	index
}

func readArchive(files fs.FS) (archive, error) {
	a := archive{files: files}
	text, err := fs.ReadFile(files, indexFile)
	if err == nil {
		err = json.Unmarshal(text, &a.index)
	}
	return a, err
}

// find returns the modules that a wish takes and the guest lacks, in the order in which they load.
func (a archive) find(want wire.ModuleWish) (modules []wire.Module, _ error) {
	asked := a.named(want.Name)
	switch {
	case len(asked) == 0:
		return nil, fmt.Errorf("the kernel has no module %.80q", want.Name)
	case want.Release != a.Release:
		return nil, errors.New("the sandbox was saved with another kernel than it has now; `sandbox up --restart` boots the new one")
	}
	seen := map[string]bool{}
	for _, name := range want.Loaded {
		seen[name] = true
	}
	for _, name := range a.withNeeds(asked, seen) {
		file, err := a.files.Open(name + Suffix)
		if err != nil {
			return nil, err
		}
		content, err := Unpack(file)
		if _ = file.Close(); err != nil {
			return nil, err
		}
		modules = append(modules, wire.Module{Name: name, IsAsked: slices.Contains(asked, name), Content: content})
	}
	return modules, nil
}

// withNeeds leaves out what is built in or has been seen.
func (a archive) withNeeds(names []string, seen map[string]bool) (order []string) {
	for _, name := range names {
		if m := a.Modules[name]; !seen[name] && !m.IsBuiltIn {
			seen[name] = true
			for _, need := range m.Needs {
				order = append(order, a.withNeeds(a.named(need), seen)...)
			}
			order = append(order, name)
		}
	}
	return order
}

// named returns the module with this name, or else all that have it as an alias.
func (a archive) named(name string) (found []string) {
	const longest = 256
	if len(name) > longest {
		return nil
	}
	if a.Modules[canonical(name)] != nil {
		return []string{canonical(name)}
	}
	matches := func(alias string) bool {
		ok, _ := path.Match(alias, name)
		return ok || canonical(alias) == canonical(name)
	}
	for _, candidate := range slices.Sorted(maps.Keys(a.Modules)) {
		if slices.ContainsFunc(a.Modules[candidate].Aliases, matches) {
			found = append(found, candidate)
		}
	}
	return found
}
