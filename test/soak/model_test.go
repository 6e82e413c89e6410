package soak

import (
	"maps"
	"slices"
	"testing"
)

// promise is what a user has been told of a write.
type promise int

const (
	unacknowledged promise = iota // it may be there, in part or not at all
	cached                        // it is there unless something is killed
	durable
)

// disk has the promise for each file that was ever written to it.
type disk map[string]promise

// allows reports whether a guest may have these files, each of which is whole or not.
func (d disk) allows(whole map[string]bool) bool {
	for name, p := range d {
		if p != unacknowledged && !whole[name] {
			return false
		}
	}
	for name := range whole {
		if _, written := d[name]; !written {
			return false
		}
	}
	return true
}

// disks are all that a sandbox's disk may be: a restore that was killed may or may not have happened.
type disks []disk

func (all disks) with(from, to promise) (changed disks) {
	for _, d := range all {
		d = maps.Clone(d)
		for name, p := range d {
			if p == from {
				d[name] = to
			}
		}
		changed = append(changed, d)
	}
	return changed
}

func (all disks) flushed() disks { return all.with(cached, durable) }

type snapshot struct {
	tag   string
	disks disks
}

// box is the model of one sandbox.
type box struct {
	name      string
	disks     disks
	snapshots []snapshot
}

func (b *box) exists() bool { return b.disks != nil }
func (b *box) crash()       { b.disks = b.disks.with(cached, unacknowledged) }

func (b *box) wrote(name string, p promise) {
	for _, d := range b.disks {
		d[name] = p
	}
}

// saw keeps the disks that fit what the guest has, and reports whether any does.
func (b *box) saw(whole map[string]bool) bool {
	fitting := slices.DeleteFunc(slices.Clone(b.disks), func(d disk) bool { return !d.allows(whole) })
	if len(fitting) > 0 {
		b.disks = fitting
	}
	return len(fitting) > 0
}

func TestModelNoticesLoss(t *testing.T) {
	d := disk{"synced": durable, "written": cached, "cut": unacknowledged}
	for name, tt := range map[string]struct {
		whole   map[string]bool
		allowed bool
	}{
		"a torn write that nobody acknowledged": {map[string]bool{"synced": true, "written": true, "cut": false}, true},
		"a lost file":                           {map[string]bool{"synced": true}, false},
		"a torn file":                           {map[string]bool{"synced": false, "written": true}, false},
		"another sandbox's file":                {map[string]bool{"synced": true, "written": true, "foreign": true}, false},
	} {
		if d.allows(tt.whole) != tt.allowed {
			t.Errorf("%s: allowed is %t", name, !tt.allowed)
		}
	}
}
