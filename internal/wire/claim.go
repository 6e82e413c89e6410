package wire

import "github.com/cespare/xxhash/v2"

// Claim is something that a guest has cached of a live folder. With OpCheck it learns in one trip
// which of thousands are still true, and the host need remember none.
type Claim struct {
	Kind  ClaimKind
	Stamp Stamp
	Name  string
}

// ClaimKind says what the Stamp of a Claim stands for.
type ClaimKind uint64

const (
	// ClaimDirectory is that the path Name leads to the directory whose FileID has the Stamp, or
	// to any if that is zero. The claims up to the next of this kind are about that directory.
	ClaimDirectory ClaimKind = iota + 1
	// ClaimEntry is that Name has the Attr with the Stamp. A missing name has the zero Attr.
	ClaimEntry
	// ClaimListing is that the directory has the names whose Stamp it is.
	ClaimListing
)

// The verdicts on a Claim. One that the host cannot check is refuted.
const (
	Refuted byte = iota
	Upheld
)

// Stamp is a hash of what is claimed.
type Stamp uint64

// EmptyListing is the Stamp of a directory that has no names.
const EmptyListing Stamp = 1

// With returns the Stamp of a listing with one more name. The order of the names does not matter.
func (s Stamp) With(name string) Stamp { return s + Stamp(xxhash.Sum64String(name)) }

// Stamp returns the Stamp of a ClaimEntry.
func (a Attr) Stamp() Stamp { return Stamp(xxhash.Sum64(bytesOf(&a))) }

// Stamp returns the Stamp of a ClaimDirectory.
func (id FileID) Stamp() Stamp {
	if id == (FileID{}) {
		return 0
	}
	return Stamp(xxhash.Sum64(bytesOf(&id)))
}

type claimHead struct {
	kind  ClaimKind
	stamp Stamp
}

// AppendClaim adds c to the Data of an OpCheck.
func AppendClaim(data []byte, c Claim) []byte {
	return appendMessage(data, &claimHead{c.Kind, c.Stamp}, c.Name)
}

// CutClaim undoes AppendClaim for the first claim in data.
func CutClaim(data []byte) (c Claim, rest []byte, err error) {
	var head claimHead
	name, rest, err := cutMessage(data, &head)
	return Claim{head.kind, head.stamp, name}, rest, err
}
