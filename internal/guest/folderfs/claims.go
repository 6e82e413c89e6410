package folderfs

import "github.com/sandbox/sandbox/internal/wire"

// batchSize is where a request ends, so that others get their turn.
const batchSize = 256 << 10

// batch is one request for the host to check leases.
type batch struct {
	claims []byte
	leases []*lease // one for each claim; nil for a directory's
	dir    *node    // of the last claim
}

type batches []*batch

// add is cheapest if the leases of a directory come one after the other.
func (all *batches) add(dir *node, l *lease) {
	if len(*all) == 0 || len((*all)[len(*all)-1].claims) > batchSize {
		*all = append(*all, &batch{})
	}
	b := (*all)[len(*all)-1]
	if b.dir != dir {
		// A directory that has lost its name gets an empty path, which the host refutes.
		r, _ := dir.request(wire.FileArgs{})
		b.dir = dir
		b.add(wire.Claim{Kind: wire.ClaimDirectory, Stamp: r.ID.Stamp(), Name: r.Path}, nil)
	}
	if l.subject == wholeListing {
		b.add(wire.Claim{Kind: wire.ClaimListing, Stamp: l.stamp}, l)
	} else {
		b.add(wire.Claim{Kind: wire.ClaimEntry, Stamp: l.stamp, Name: l.name}, l)
	}
}

func (b *batch) add(claim wire.Claim, l *lease) {
	b.claims, b.leases = wire.AppendClaim(b.claims, claim), append(b.leases, l)
}

// refuted returns the leases that the host does not uphold, which is all if it does not answer.
func (b *batch) refuted(h *host) (leases []*lease) {
	reply, _ := h.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpCheck}, Data: b.claims})
	for i, l := range b.leases {
		if l != nil && (i >= len(reply.Data) || reply.Data[i] != wire.Upheld) {
			leases = append(leases, l)
		}
	}
	return leases
}
