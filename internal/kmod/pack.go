// Package kmod keeps all of a kernel's modules in one file on the host, and sends a guest those that it asks for.
package kmod

import (
	"archive/zip"
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
	"pault.ag/go/debian/deb"
)

const (
	// Suffix ends the name of a module in Debian's package, and in the archive.
	Suffix    = ".ko.xz"
	indexFile = "index.json"
)

// index is what depmod would work out.
type index struct {
	// Release is the kernel's, as uname gives it.
	Release string             `json:"release"`
	Modules map[string]*module `json:"modules"`
}

type module struct {
	IsBuiltIn bool `json:"built_in,omitempty"`
	// Aliases are patterns of the other names that the kernel asks for.
	Aliases []string `json:"aliases,omitempty"`
	// Needs are the names or aliases of what is loaded first.
	Needs []string `json:"needs,omitempty"`
}

// canonical spells a name as the kernel does, for which - and _ are the same.
func canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }

// Packer writes an archive.
type Packer struct {
	zip     *zip.Writer
	index   index
	reading errgroup.Group
}

// NewPacker returns a Packer that writes to w.
func NewPacker(w io.Writer) *Packer {
	p := &Packer{zip: zip.NewWriter(w), index: index{Modules: map[string]*module{}}}
	p.reading.SetLimit(runtime.GOMAXPROCS(0))
	return p
}

// Add takes any file of a kernel's package, and keeps those that are modules or describe them.
func (p *Packer) Add(name string, content []byte) error {
	dir, file := path.Split(name)
	if file == "modules.builtin" {
		p.index.Release = path.Base(dir)
		for builtIn := range strings.FieldsSeq(string(content)) {
			p.index.Modules[canonical(strings.TrimSuffix(path.Base(builtIn), ".ko"))] = &module{IsBuiltIn: true}
		}
	}
	name, isModule := strings.CutSuffix(canonical(file), Suffix)
	if !isModule {
		return nil
	}
	m := &module{}
	p.index.Modules[name] = m
	p.reading.Go(func() error {
		if err := m.read(content); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		return nil
	})
	entry, err := p.zip.CreateHeader(&zip.FileHeader{Name: name + Suffix})
	if err == nil {
		_, err = entry.Write(content)
	}
	return err
}

func (m *module) read(compressed []byte) error {
	plain, err := Unpack(bytes.NewReader(compressed))
	if err != nil {
		return err
	}
	file, err := elf.NewFile(bytes.NewReader(plain))
	if err != nil || file.Section(".modinfo") == nil {
		return err
	}
	info, err := file.Section(".modinfo").Data()
	for entry := range strings.SplitSeq(string(info), "\x00") {
		switch key, value, _ := strings.Cut(entry, "="); key {
		case "alias":
			m.Aliases = append(m.Aliases, value)
		case "depends":
			m.Needs = append(m.Needs, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
		case "softdep":
			before, _, _ := strings.Cut(value, "post:")
			m.Needs = append(m.Needs, strings.Fields(strings.TrimPrefix(before, "pre:"))...)
		}
	}
	return err
}

// Close finishes the archive.
func (p *Packer) Close() error {
	if err := p.reading.Wait(); err != nil {
		return err
	}
	entry, err := p.zip.Create(indexFile)
	if err != nil {
		return err
	}
	if err := json.NewEncoder(entry).Encode(p.index); err != nil {
		return err
	}
	return p.zip.Close()
}

// Unpack decompresses a module, and hides its type information (BTF) and its signature
// from the kernel. Checking those takes longer than the rest of a boot's work in user space, and
// the package's hash has already verified the module.
func Unpack(compressed io.Reader) ([]byte, error) {
	plain, err := deb.DecompressorFor(".xz")(compressed)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	content, err := io.ReadAll(plain)
	content = bytes.TrimSuffix(content, []byte("~Module signature appended~\n"))
	return bytes.ReplaceAll(content, []byte(".BTF\x00"), []byte(".btf\x00")), err
}
