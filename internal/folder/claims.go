package folder

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// maxListed bounds the names that one check reads from directories.
const maxListed = 1 << 18

// checker judges the claims of one request.
type checker struct {
	*server
	dir    *os.File // of the last wire.ClaimDirectory, or nil if that was refuted
	listed int
}

// check tells the guest which of the answers that it has cached are still true.
func (s *server) check(claims []byte, reply *wire.FileReply) error {
	c := checker{server: s}
	defer c.leave()
	for len(claims) > 0 {
		claim, rest, err := wire.CutClaim(claims)
		if err != nil {
			return unix.EINVAL
		}
		verdict := wire.Refuted
		if c.holds(claim) {
			verdict = wire.Upheld
		}
		reply.Data, claims = append(reply.Data, verdict), rest
	}
	return nil
}

func (c *checker) holds(claim wire.Claim) bool {
	switch {
	case claim.Kind == wire.ClaimDirectory:
		return c.enter(claim)
	case c.dir == nil:
		return false
	case claim.Kind == wire.ClaimEntry:
		return c.hasEntry(claim)
	default:
		return claim.Kind == wire.ClaimListing && c.only == "" && c.hasListing(claim.Stamp)
	}
}

func (c *checker) enter(claim wire.Claim) bool {
	c.leave()
	dir, attr, err := c.find(wire.FileRequest{Path: claim.Name}, reading)
	if c.dir = dir; err == nil && claim.Stamp != 0 && claim.Stamp != attr.ID.Stamp() {
		c.leave()
	}
	return c.dir != nil
}

func (c *checker) leave() {
	if c.dir != nil {
		_ = c.dir.Close()
		c.dir = nil
	}
}

func (c *checker) hasEntry(claim wire.Claim) bool {
	// A verdict tells something about a file, so the name must not lead out of the directory.
	if claim.Name == ".." || strings.Contains(claim.Name, "/") || c.hides(claim.Name) {
		return false
	}
	attr, err := c.stat(c.dir, claim.Name)
	if errors.Is(err, unix.ENOENT) {
		attr, err = wire.Attr{}, nil
	}
	return err == nil && attr.Stamp() == claim.Stamp
}

// hasListing reads the names, because a directory's times are too coarse to show every change.
func (c *checker) hasListing(claimed wire.Stamp) bool {
	dir, err := reopen(c.dir, unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer dir.Close()
	for stamp, batch := wire.EmptyListing, c.scratch(listBatch); c.listed < maxListed; {
		n, err := unix.Getdents(int(dir.Fd()), batch)
		if n <= 0 {
			return err == nil && stamp == claimed
		}
		_, _, names := unix.ParseDirent(batch[:n], -1, nil)
		for _, name := range names {
			stamp = stamp.With(name)
		}
		c.listed += len(names)
	}
	return false
}
