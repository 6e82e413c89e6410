package debian

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/suggest"
)

// Missing returns the packages that a system with the given dpkg status file needs in order to
// have the named ones. That includes upgrades of installed packages, since many packages need
// exactly the archive's current version of another.
func (x *Index) Missing(status []byte, names []string) ([]Package, error) {
	for _, name := range names {
		if _, err := x.Package(name); err != nil {
			return nil, x.suggest(err, name)
		}
	}
	installed, wanted := map[string][]byte{}, slices.Clone(names)
	for entry := range bytes.SplitSeq(status, []byte("\n\n")) {
		if name := field(entry, "Package"); x.entries[name] != nil && isInstalled(entry) {
			installed[name], wanted = entry, append(wanted, name)
		}
	}
	packages, err := x.Resolve(wanted...)
	for i, p := range packages {
		packages[i].IsUpgrade = installed[p.Name] != nil
	}
	return slices.DeleteFunc(packages, func(p Package) bool {
		return p.IsUpgrade && !isNewer(x.entries[p.Name], installed[p.Name])
	}), err
}

func (x *Index) suggest(err error, typed string) error {
	if providers := x.providers[typed]; len(providers) > 0 {
		return hint.With(err, "name one that provides it: %.200s", strings.Join(providers, ", "))
	}
	best, _ := suggest.Nearest(typed, slices.Sorted(maps.Keys(x.entries)))
	return hint.With(err, "the nearest name is %q", best)
}
