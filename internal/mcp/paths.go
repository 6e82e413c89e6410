package mcp

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/wire"
)

const hiddenPath = "<host>"

// hostPaths takes the host's paths out of messages that were written for its user.
type hostPaths struct {
	mu     sync.Mutex
	labels map[string]string // by folder
}

// know has label stand for a folder, whose name may hold spaces.
func (h *hostPaths) know(dir, label string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.labels == nil {
		h.labels = map[string]string{}
	}
	if len(dir) > 1 {
		h.labels[dir] = label
	}
}

// pathPattern is a word that starts with a slash or with hiddenPath, unless it is the end of a URL.
var pathPattern = sync.OnceValue(func() *regexp.Regexp {
	const rest = "[^\\s\"'`,;()]*[^\\s\"'`,;().:]"
	return regexp.MustCompile("(^|[\\s\"'`(\\[=:,])(/[^\\s/](?:" + rest + ")?|" + hiddenPath + "(?:" + rest + ")?)")
})

func (h *hostPaths) hide(text string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	// One may lie inside another.
	for _, dir := range slices.SortedFunc(maps.Keys(h.labels), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		whole := regexp.MustCompile(`(^|[^\w.>-])` + regexp.QuoteMeta(strings.ToValidUTF8(dir, "\uFFFD")) + `($|[^\w-])`)
		text = whole.ReplaceAllString(text, "${1}"+h.labels[dir]+"${2}")
	}
	return pathPattern().ReplaceAllStringFunc(text, func(match string) string {
		parts := pathPattern().FindStringSubmatch(match)
		if slices.Contains([]string{wire.Workspace, wire.Memory, "/dev/kvm"}, parts[2]) {
			return match
		}
		return parts[1] + hiddenPath
	})
}
