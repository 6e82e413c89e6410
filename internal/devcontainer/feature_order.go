package devcontainer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

const maxFeatures = 100

var errTooManyFeatures = errors.New("there are more than 100 Features")

// FetchFeatures returns the Features and all that they depend on, in the order in which to install them.
// fetch returns the tar of one.
func (c *Config) FetchFeatures(fetch func(FeatureRequest) ([]byte, error)) ([]*Feature, error) {
	var all []*Feature
	needs := map[*Feature][]FeatureRequest{}
	for queue := slices.Clone(c.Features); len(queue) > 0; queue = queue[1:] {
		r := queue[0]
		if slices.ContainsFunc(all, func(f *Feature) bool { return f.equals(r) }) {
			continue
		}
		if len(all) == maxFeatures {
			return nil, errTooManyFeatures
		}
		archive, err := fetch(r)
		var f *Feature
		if err == nil {
			f, err = newFeature(r, archive)
		}
		if err == nil {
			needs[f], err = c.dependenciesOf(f)
		}
		if err != nil {
			return nil, fmt.Errorf("the Feature %.200s: %w", r.Ref, err)
		}
		all, queue = append(all, f), append(queue, needs[f]...)
	}
	return c.inOrder(all, needs)
}

func (c *Config) dependenciesOf(f *Feature) (all []FeatureRequest, _ error) {
	for _, given := range slices.Sorted(maps.Keys(f.manifest.DependsOn)) {
		ref, err := c.normalRef(given)
		r := FeatureRequest{Ref: ref, Options: f.manifest.DependsOn[given], Digest: c.locked[ref]}
		switch {
		case r.Options == nil:
		case isDockerFeature(ref) && c.NeedsDocker:
		case isDockerFeature(ref):
			return nil, hint.With(fmt.Errorf("it depends on %.200s", given), `add that to "features" in %s`, c.Path)
		case f.Folder() != "" && slices.ContainsFunc(c.Features, r.equals), f.Folder() == "" && isInRegistry(ref):
			all = append(all, r)
		default:
			return nil, cmp.Or(err, fmt.Errorf("it cannot depend on %.200s", given))
		}
	}
	return all, nil
}

// isNamedBy reports whether ref means f in any version, or under a name that it once had.
func (c *Config) isNamedBy(f *Feature, ref string) bool {
	ref, _ = c.normalRef(ref)
	ref, own := withoutVersion(ref), withoutVersion(f.Ref)
	return ref == own || path.Dir(ref) == path.Dir(own) && slices.Contains(f.manifest.LegacyIDs, path.Base(ref))
}

// inOrder sorts in rounds, as the format prescribes. Each round takes those of the highest priority that wait for no other.
func (c *Config) inOrder(left []*Feature, needs map[*Feature][]FeatureRequest) (sorted []*Feature, _ error) {
	priority := func(f *Feature) int {
		if at := slices.IndexFunc(c.InstallOrder, func(ref string) bool { return c.isNamedBy(f, ref) }); at >= 0 {
			return len(c.InstallOrder) - at
		}
		return 0
	}
	waits := func(f *Feature) bool {
		return slices.ContainsFunc(left, func(other *Feature) bool {
			return slices.ContainsFunc(needs[f], other.equals) ||
				other != f && slices.ContainsFunc(f.manifest.InstallsAfter, func(ref string) bool { return c.isNamedBy(other, ref) })
		})
	}
	slices.SortFunc(left, func(a, b *Feature) int {
		return cmp.Or(priority(b)-priority(a), cmp.Compare(withoutVersion(a.Ref), withoutVersion(b.Ref)), cmp.Compare(a.Ref, b.Ref), cmp.Compare(readable(a.Options), readable(b.Options)))
	})
	for len(left) > 0 {
		ready := slices.DeleteFunc(slices.Clone(left), waits)
		if len(ready) == 0 {
			var refs []string
			for _, f := range left {
				refs = append(refs, f.Ref)
			}
			return nil, hint.With(fmt.Errorf("these Features wait for each other: %.500s", strings.Join(refs, ", ")), "correct their dependsOn and installsAfter")
		}
		highest := priority(ready[0])
		ready = slices.DeleteFunc(ready, func(f *Feature) bool { return priority(f) < highest })
		sorted, left = append(sorted, ready...), slices.DeleteFunc(left, func(f *Feature) bool { return slices.Contains(ready, f) })
	}
	return sorted, nil
}
