package folderfs

import (
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// checkInterval is how long a running process may miss a change of the host's.
	checkInterval = time.Second
	// longLease is how long the kernel may keep an answer. The checks go on for that long after a
	// folder was last used.
	longLease = 5 * time.Minute
	// maxLeases bounds the cost of a check. Any further answer gets a shortLease.
	maxLeases  = 16384
	shortLease = time.Second
	// transit allows for the time between an answer and the kernel's taking it in.
	transit = time.Second
	// doubtful is a stamp that no check upholds.
	doubtful wire.Stamp = 0
)

// cache keeps the kernel's cache true. Asking the host about each file again is slow, so the
// kernel may keep an answer for minutes, under a lease. The host checks all leases together, every
// second and before each command, and the answers that it refutes are taken back.
type cache struct {
	host *host
	// checked is called after each check.
	checked func()
	// checking is held for the whole of a check, and taken before mu.
	checking sync.Mutex

	mu     sync.Mutex
	leases map[*node]map[subject]*lease // by directory
	count  int
	// again are the leases that were revoked while their answer may have been in transit.
	again []*lease
	timer *time.Timer // nil while there is nothing to check
}

// subject is a name in a directory, with the node that it leads to unless it is missing.
type subject struct {
	name string
	node *node
}

// wholeListing is the subject of a directory's list of names.
var wholeListing = subject{}

type lease struct {
	dir *node
	subject
	stamp          wire.Stamp
	granted, until time.Time
}

func newCache(h *host, checked func()) *cache {
	return &cache{host: h, checked: checked, leases: map[*node]map[subject]*lease{}}
}

// grant records an answer that is about to go to the kernel, and returns its timeout.
func (c *cache) grant(dir *node, s subject, stamp wire.Stamp) time.Duration {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.leases[dir][s]
	if l == nil {
		l = &lease{dir: dir, subject: s, stamp: stamp}
		if c.leases[dir] == nil {
			c.leases[dir] = map[subject]*lease{}
		}
		c.leases[dir][s] = l
		c.count++
	}
	if l.stamp != stamp {
		l.stamp = doubtful // the kernel may keep either of two answers that cross
	}
	timeout := longLease
	if c.count > maxLeases {
		timeout = shortLease
	}
	l.granted = now
	if until := now.Add(timeout + transit); until.After(l.until) {
		l.until = until
	}
	if c.timer == nil {
		c.timer = time.AfterFunc(checkInterval, c.check)
	}
	return timeout
}

// holdsListing reports whether the kernel may use the names that it has cached for dir.
func (c *cache) holdsListing(dir *node) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.leases[dir][wholeListing]
	return l != nil && l.stamp != doubtful
}

// check revokes the leases that the host does not uphold. A request of the kernel's must not wait
// for it, since revoking takes locks that the request's caller may hold.
func (c *cache) check() {
	c.checking.Lock()
	defer c.checking.Unlock()
	batches, revoked := c.survey()
	for _, b := range batches {
		revoked = append(revoked, c.remove(b.refuted(c.host))...)
	}
	for _, l := range revoked {
		l.revoke()
	}
	c.checked()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.timer = nil; c.count+len(c.again) > 0 {
		c.timer = time.AfterFunc(checkInterval, c.check)
	}
}

// checkDir is check for the names in one directory. A request for a lock may wait for it, since
// its caller holds none of the kernel's locks.
func (c *cache) checkDir(dir *node) {
	c.checking.Lock()
	defer c.checking.Unlock()
	var claims batches
	c.mu.Lock()
	for _, l := range c.leases[dir] {
		claims.add(dir, l)
	}
	c.mu.Unlock()
	for _, b := range claims {
		for _, l := range c.remove(b.refuted(c.host)) {
			l.revoke()
		}
	}
}

// survey forgets the leases that have run out. It returns the claims of the others, and the
// leases to revoke in any case.
func (c *cache) survey() (all batches, revoked []*lease) {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	for dir, leases := range c.leases {
		for _, l := range leases {
			if now.After(l.until) && l.stamp != doubtful {
				c.forget(l)
			} else {
				all.add(dir, l)
			}
		}
	}
	pending := c.again[:0]
	for _, l := range c.again {
		if now.Sub(l.granted) < transit {
			pending = append(pending, l)
		}
		revoked = append(revoked, l)
	}
	c.again = pending
	return all, revoked
}

// remove ends leases, and returns them.
func (c *cache) remove(leases []*lease) []*lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range leases {
		c.forget(l)
		if time.Since(l.granted) < transit {
			c.again = append(c.again, l)
		}
	}
	return leases
}

// forget is called with c.mu held.
func (c *cache) forget(l *lease) {
	c.count--
	if delete(c.leases[l.dir], l.subject); len(c.leases[l.dir]) == 0 {
		delete(c.leases, l.dir)
	}
}

// revoke makes the kernel ask again.
func (l *lease) revoke() {
	switch {
	case l.subject == wholeListing:
		l.dir.forgetContents()
		return
	case l.node == nil:
	case l.node.IsDir():
		l.node.forgetContents()
	default:
		l.node.forgetAttr()
	}
	_ = l.dir.NotifyEntry(l.name)
}
