package folderfs

import (
	"sync"
	"sync/atomic"
	"time"
)

// cacheTime is how long the kernel may cache an answer from the host.
const cacheTime = time.Second

// cache tracks the answers that the kernel may have cached. All are invalidated when a command
// starts; otherwise `edit; sandbox exec -- make` could miss the edit.
type cache struct {
	// changes counts the events after which earlier answers may be wrong.
	changes atomic.Uint64

	mu      sync.Mutex
	answers []cachedAnswer // oldest first
}

// cachedAnswer is a node's attributes or, if name is set, the fact that the node has no such
// child.
type cachedAnswer struct {
	node *node
	name string
	made time.Time
}

func (c *cache) note(n *node, missing string) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	// Keep answers for twice cacheTime, because the kernel's timer starts only when it receives
	// one.
	for len(c.answers) > 0 && now.Sub(c.answers[0].made) > 2*cacheTime {
		c.answers = c.answers[1:]
	}
	c.answers = append(c.answers, cachedAnswer{n, missing, now})
}

func (c *cache) takeAll() (answers []cachedAnswer) {
	c.changes.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	answers, c.answers = c.answers, nil
	return answers
}

// invalidate does not drop a name that exists, because that would cut off the processes
// working below it. If the name is stale, its attributes show that.
func (p cachedAnswer) invalidate() {
	if p.name == "" {
		p.node.forgetAttr()
	} else if p.node.GetChild(p.name) == nil {
		_ = p.node.NotifyEntry(p.name)
	}
}
