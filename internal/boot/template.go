package boot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// template is a machine that was saved before it became any sandbox or browser.
type template struct {
	name, description string
	// madeOf identifies its inputs. The template is made again when they change.
	madeOf []string
	// build saves the machine in out; see saveMachine.
	build func(ctx context.Context, out, scratch string) error
}

const templatePrefix = "template-"

// leastTemplateRoom is about what the smallest template takes. With less, its boot would be wasted.
const leastTemplateRoom = 256 << 20

// thisBuild identifies the init that a template made now would hold.
func thisBuild() string { return machine.Build("/proc/self/exe") }

func digest(pinned string) string {
	a, _ := store.Load(pinned)
	return a.Digest
}

// ensureTemplate returns t from the cache. It builds t if it is missing, out of date or tampered with.
func (h Host) ensureTemplate(ctx context.Context, v state.VMM, t template) (store.Artifact, error) {
	vmm := cmp.Or(digest(v.Path), digest(filepath.Dir(v.Path)))
	if vmm == "" { // the user's own
		vmm = machine.Build(v.Path)
	}
	madeOf := append([]string{thisBuild(), vmm, machine.CPU().ID, machine.HostKernel()}, t.madeOf...)
	recipe := store.Recipe{
		Name: t.name, Volatile: true, Revision: fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(madeOf, "\n")))),
		Plan: func(context.Context) (store.Plan, error) {
			return store.Plan{Source: thisBuild(), Description: t.description, Build: func(ctx context.Context, out, scratch string) error {
				if err := durable.CheckRoom(out, leastTemplateRoom); err != nil {
					return err
				}
				return t.build(ctx, out, scratch)
			}}, nil
		},
	}
	return h.ensureUntouched(ctx, recipe)
}

// ensureUntouched returns a volatile artifact, which it makes again if it has been written to.
func (h Host) ensureUntouched(ctx context.Context, recipe store.Recipe) (store.Artifact, error) {
	a, err := h.Cache.Ensure(ctx, recipe)
	if err == nil && a.Touched() {
		h.Cache.Drop(recipe.Name)
		return h.Cache.Ensure(ctx, recipe)
	}
	return a, err
}

// saveMachine boots c, lets warmUp have it, and saves it in out. With freeze, no
// process of a copy runs before the copy's kernel has new random numbers. Without
// it, a start is spared the thaw, which suits a machine in which nothing runs.
func saveMachine(ctx context.Context, driver vm.Driver, c machine.Config, out string, freeze bool, warmUp func(*machine.Machine) error) error {
	c.Base = "" // a template is one whole file, for all its copies to share
	m, err := machine.Boot(ctx, driver, c)
	if err != nil {
		return err
	}
	defer m.Kill()
	if err := warmUp(m); err != nil {
		return err
	}
	if freeze {
		err = m.Freeze(ctx)
	} else if _, err = wire.Flush.Call(ctx, m.Open, wire.Sync); err == nil {
		err = m.Pause(ctx)
	}
	if err != nil {
		return err
	}
	return m.Save(ctx, state.Checkpoint(out).RAM(), func() {})
}

// writeEmptyDisk makes the one sector that a VMM needs for a drive which the guest will not touch.
func writeEmptyDisk(path string) error { return os.WriteFile(path, make([]byte, 512), 0o600) }

// BusyShare is how much of one CPU a guest's processes may use and still count as idle.
const BusyShare = 0.02

// awaitQuiet lets a template finish what follows a start, which each of its copies would otherwise do.
func awaitQuiet(ctx context.Context, guest wire.Opener) error {
	const interval, tries = 500 * time.Millisecond, 40
	var before time.Duration
	for range tries {
		used, err := wire.Load.Call(ctx, guest, wire.None{})
		if err != nil || float64(used-before) <= BusyShare*float64(interval) {
			return err
		}
		before = used
		time.Sleep(interval)
	}
	return nil
}

// IsStale picks what `prune` takes although it is current: what is quick to make
// again, and of no use to any sandbox that there is or could be.
func (h Host) IsStale(a store.Artifact) bool {
	isTemplate := strings.HasPrefix(a.Name, templatePrefix)
	if isTemplate && a.Source != thisBuild() || images.IsReadOnlyDisk(a) && !a.IsPinned() || h.isStaleInstall(a) || isStaleBuild(a) {
		return true
	}
	if !isTemplate || !strings.HasPrefix(a.Description, warmKind) {
		return false
	}
	// A warm template's name ends with those of its image and its disk's size, and maybe its init.
	upToInit := strings.TrimSuffix(a.Name, "-"+spec.Systemd)
	upToSize := upToInit[:strings.LastIndex(upToInit, "-")]
	names, _ := h.Cache.Names()
	return !slices.ContainsFunc(names, func(image string) bool { return strings.HasSuffix(upToSize, "-"+image) })
}
