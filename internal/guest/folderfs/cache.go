package folderfs

import (
	"sync"
	"sync/atomic"
	"time"
)

// cacheTime is how long the kernel may go on believing what the host has said.
const cacheTime = time.Second

// cache remembers what the kernel may still believe. It is all taken back when
// a command starts, or `edit; sandbox exec -- make` could miss the edit.
type cache struct {
	// changes counts the events after which earlier answers may be wrong.
	changes atomic.Uint64

	mu       sync.Mutex
	promises []promise // oldest first
}

// promise is a node's attributes or, with a name, that the node has no such child.
type promise struct {
	node *node
	name string
	made time.Time
}

func (c *cache) note(n *node, missing string) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	// The kernel's time begins only when it has the answer.
	for len(c.promises) > 0 && now.Sub(c.promises[0].made) > 2*cacheTime {
		c.promises = c.promises[1:]
	}
	c.promises = append(c.promises, promise{n, missing, now})
}

func (c *cache) takeAll() (promises []promise) {
	c.changes.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	promises, c.promises = c.promises, nil
	return promises
}

// revoke leaves names that exist alone, since dropping one would cut off the
// processes that work there. If it is stale, its attributes will say so.
func (p promise) revoke() {
	if p.name == "" {
		p.node.forgetAttr()
	} else if p.node.GetChild(p.name) == nil {
		_ = p.node.NotifyEntry(p.name)
	}
}
