package debian

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"
)

// Package is an entry of the index.
type Package struct {
	Name, Version string
	Filename      string
	SHA256        string
	Size          int64
	// IsUpgrade is set by Missing, if the system has an older version.
	IsUpgrade bool

	source   Source
	needs    []dependency.Relation
	provides []string
}

// Index is the archive's 70,000 packages. An entry is parsed only when asked
// for, which saves every first run several seconds.
type Index struct {
	entries   map[string][]byte
	providers map[string][]string
	required  []string
	// A package comes from source, unless updated has another for it.
	source  Source
	updated map[string]Source
}

// ParseIndex reads a Packages file.
func ParseIndex(text []byte) *Index {
	x := &Index{entries: map[string][]byte{}, providers: map[string][]string{}, updated: map[string]Source{}}
	x.add(text, func(name string, entry []byte) {
		if field(entry, "Priority") == "required" || field(entry, "Essential") == "yes" {
			x.required = append(x.required, name)
		}
	})
	return x
}

// update adds the Packages file of another suite. The release alone says which packages are required.
func (x *Index) update(text []byte, from Source) {
	x.add(text, func(name string, _ []byte) { x.updated[name] = from })
}

// add takes the entries of text that are the newest of their name so far, and calls taken for each.
func (x *Index) add(text []byte, taken func(name string, entry []byte)) {
	for entry := range bytes.SplitSeq(text, []byte("\n\n")) {
		name := field(entry, "Package")
		old, isKnown := x.entries[name]
		if name == "" || isKnown && !isNewer(entry, old) {
			continue
		}
		x.entries[name] = entry
		for _, virtual := range provided(entry) {
			if !isKnown || !slices.Contains(x.providers[virtual], name) {
				x.providers[virtual] = append(x.providers[virtual], name)
			}
		}
		taken(name, entry)
	}
}

// field returns the value of a one-line field.
func field(entry []byte, key string) string {
	value, ok := bytes.CutPrefix(entry, []byte(key+": "))
	if !ok {
		_, value, _ = bytes.Cut(entry, []byte("\n"+key+": "))
	}
	value, _, _ = bytes.Cut(value, []byte("\n"))
	return string(value)
}

func provided(entry []byte) (names []string) {
	for item := range strings.SplitSeq(field(entry, "Provides"), ",") {
		if words := strings.Fields(item); len(words) > 0 {
			names = append(names, words[0])
		}
	}
	return names
}

func isNewer(a, b []byte) bool {
	va, _ := version.Parse(field(a, "Version"))
	vb, _ := version.Parse(field(b, "Version"))
	return version.Compare(va, vb) > 0
}

// Required returns the names of the packages that every Debian system has.
func (x *Index) Required() []string { return slices.Clone(x.required) }

// Package returns the package of that name.
func (x *Index) Package(name string) (Package, error) {
	entry, ok := x.entries[name]
	if !ok {
		return Package{}, fmt.Errorf("there is no package %q in Debian %s", name, Suite)
	}
	p := Package{Name: name, Version: field(entry, "Version"), Filename: field(entry, "Filename"), SHA256: field(entry, "SHA256"), provides: provided(entry)}
	if p.source, ok = x.updated[name]; !ok {
		p.source = x.source
	}
	var err error
	if p.Size, err = strconv.ParseInt(field(entry, "Size"), 10, 64); err != nil {
		return Package{}, fmt.Errorf("package %s: %w", name, err)
	}
	for _, key := range []string{"Pre-Depends", "Depends"} {
		needs, err := dependency.Parse(field(entry, key))
		if err != nil {
			return Package{}, fmt.Errorf("package %s: %w", name, err)
		}
		if slices.ContainsFunc(needs.Relations, func(r dependency.Relation) bool { return len(r.Possibilities) == 0 }) {
			return Package{}, fmt.Errorf("package %s: an item of its %s names no package", name, key)
		}
		p.needs = append(p.needs, needs.Relations...)
	}
	return p, nil
}

// FirstNeed returns the name of p's first dependency. For a metapackage, that is the real package.
func (p Package) FirstNeed() string {
	if len(p.needs) == 0 {
		return ""
	}
	return p.needs[0].Possibilities[0].Name
}

// Resolve returns the named packages and all their dependencies, sorted by name. It ignores
// version constraints: within one stable release every version fits, and dpkg checks that it does.
func (x *Index) Resolve(names ...string) ([]Package, error) {
	r := resolver{x, map[string]Package{}, map[string]bool{}, nil}
	for _, name := range names {
		if err := r.add(name); err != nil {
			return nil, err
		}
	}
	// Alternatives come last, so that a package that is needed anyway can satisfy them.
	for ; len(r.choices) > 0; r.choices = r.choices[1:] {
		if err := r.choose(r.choices[0]); err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(r.chosen), func(a, b Package) int { return strings.Compare(a.Name, b.Name) }), nil
}

type resolver struct {
	*Index
	chosen  map[string]Package
	present map[string]bool // real and virtual names
	choices []dependency.Relation
}

func (r *resolver) add(name string) error {
	if _, ok := r.chosen[name]; ok {
		return nil
	}
	p, err := r.Package(name)
	if err != nil {
		return err
	}
	r.chosen[name], r.present[name] = p, true
	for _, virtual := range p.provides {
		r.present[virtual] = true
	}
	for _, need := range p.needs {
		if only := need.Possibilities[0].Name; len(need.Possibilities) > 1 || len(r.providers[only]) > 0 {
			r.choices = append(r.choices, need)
		} else if err := r.add(only); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) choose(need dependency.Relation) error {
	if slices.ContainsFunc(need.Possibilities, func(p dependency.Possibility) bool { return r.present[p.Name] }) {
		return nil
	}
	for _, p := range need.Possibilities {
		if r.entries[p.Name] != nil {
			return r.add(p.Name)
		}
		if providers := r.providers[p.Name]; len(providers) > 0 {
			return r.add(providers[0])
		}
	}
	return fmt.Errorf("nothing in Debian %s provides %s", Suite, need)
}

// Fingerprint identifies a set of packages by their contents.
func Fingerprint(packages []Package) string {
	h := sha256.New()
	for _, p := range packages {
		_, _ = fmt.Fprintln(h, p.SHA256)
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}
