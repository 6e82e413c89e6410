package vm

import (
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/vm/guestram"
)

// StateFile is the VMM's state without the RAM, in the directory of a save.
const StateFile = "state"

// mergedFile, in Spec.Dir, is the RAM of an opaque VMM that has a patch.
const mergedFile = "merged"

// SavedRAM returns the RAM to restore, or the zero value for a boot. It follows Prepare.
func (s Spec) SavedRAM() (guestram.Saved, error) {
	if s.Restore == "" {
		return guestram.Saved{}, nil
	}
	saved := guestram.In(s.Restore)
	if saved.Patch == "" || !s.Opaque {
		return saved, nil
	}
	merged := filepath.Join(s.Dir, mergedFile)
	return guestram.Saved{Base: merged}, saved.Merge(merged)
}

// OpenMemory returns nil if the VMM is opaque. The VMM must have begun to run.
func (p *Process) OpenMemory() *guestram.Process {
	if p.spec.Opaque {
		return nil
	}
	process, _ := guestram.OpenProcess(p.PID())
	return process
}

// AdoptRAM is given the process once it has all its regions, and before the VMM uses them. It writes the patch.
func (p *Process) AdoptRAM(process *guestram.Process) error {
	if p.patch != "" {
		if err := sparse.Apply(process, p.patch); err != nil {
			return err
		}
	}
	p.RAM.Process, p.patch = process, ""
	return nil
}

// Finish ends a start that has had the outcome err. It kills a VMM that has
// failed, or that lacks its patch; in that case the driver must start again with Spec.Opaque.
func (p *Process) Finish(err error) (needsOpaque bool) {
	_ = os.Remove(filepath.Join(p.spec.Dir, mergedFile))
	if needsOpaque = p.patch != ""; needsOpaque || err != nil {
		p.Kill()
	}
	return needsOpaque
}
