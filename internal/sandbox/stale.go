package sandbox

import (
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
)

// isStale picks what Prune takes although it is current: what is quick to make
// again, and of no use to any sandbox that there is or could be.
func (m *Manager) isStale(a store.Artifact) bool {
	if isStaleTemplate(a) || images.IsReadOnlyDisk(a) && !a.IsPinned() {
		return true
	}
	if !strings.HasPrefix(a.Name, templatePrefix) || !strings.HasPrefix(a.Description, warmKind) {
		return false
	}
	// A warm template's name ends with those of its image and its disk's size, and maybe its init.
	upToInit := strings.TrimSuffix(a.Name, "-"+Systemd)
	upToSize := upToInit[:strings.LastIndex(upToInit, "-")]
	names, _ := m.Store.Names()
	return !slices.ContainsFunc(names, func(image string) bool { return strings.HasSuffix(upToSize, "-"+image) })
}
