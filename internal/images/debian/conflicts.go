package debian

import (
	"bytes"
	"strings"

	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"
)

// offer is a package's own name, or one that it provides.
type offer struct {
	by      string
	version string // empty for a name that is provided without one
}

// HasConflict reports whether any package conflicts with another, or breaks it, once packages are
// added to a system with the given dpkg status file. apt then has to remove one.
func (x *Index) HasConflict(status []byte, packages []Package) bool {
	entries := map[string][]byte{}
	for entry := range bytes.SplitSeq(status, []byte("\n\n")) {
		if isInstalled(entry) {
			entries[field(entry, "Package")] = entry
		}
	}
	for _, p := range packages {
		entries[p.Name] = x.entries[p.Name]
	}
	offers := map[string][]offer{}
	for name, entry := range entries {
		offers[name] = append(offers[name], offer{name, field(entry, "Version")})
		for _, virtual := range named(entry, "Provides") {
			o := offer{by: name}
			if virtual.Version != nil {
				o.version = virtual.Version.Number
			}
			offers[virtual.Name] = append(offers[virtual.Name], o)
		}
	}
	for name, entry := range entries {
		for _, unwanted := range append(named(entry, "Conflicts"), named(entry, "Breaks")...) {
			for _, o := range offers[unwanted.Name] {
				if o.by != name && o.matches(unwanted) {
					return true
				}
			}
		}
	}
	return false
}

func isInstalled(entry []byte) bool { return strings.HasSuffix(field(entry, "Status"), " installed") }

// named returns the packages in a field such as Breaks. dpkg rejects a field that is malformed.
func named(entry []byte, key string) []dependency.Possibility {
	parsed, err := dependency.Parse(field(entry, key))
	if err != nil {
		return nil
	}
	return parsed.GetAllPossibilities()
}

func (o offer) matches(p dependency.Possibility) bool {
	if p.Arch != nil && p.Arch.CPU != Arch && p.Arch.CPU != "any" {
		return false
	}
	if p.Version == nil {
		return true
	}
	v, err := version.Parse(o.version)
	return err == nil && p.Version.SatisfiedBy(v)
}
