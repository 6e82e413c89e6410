// Package doctor checks that a host can run sandboxes, and names the cure for
// whatever it finds. It changes nothing, and uses the network only to try Debian's mirrors.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/vm/firecracker"
)

// Verdict is the outcome of a check.
type Verdict string

// The verdicts: a warning leaves sandboxes working, and a failure does not.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning"
	Failure Verdict = "failure"
)

// Finding is the result of one check.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Cure    string  `json:"cure,omitempty"`
}

// A first pull needs about comfortableSpace while it works.
const (
	leastSpace       = 64 << 20
	comfortableSpace = 2 << 30
)

// Examine runs every check.
func Examine(ctx context.Context, env config.Env, home string, cache store.Store) []Finding {
	var settings []Finding
	asked, err := env.Resolve(spec.Settings{}, config.File{})
	if err != nil {
		settings = []Finding{failed("settings", err)}
	}
	findings := []Finding{
		kvm(asked.Driver), vmm(ctx, env, asked.Driver, asked.Sources["driver"]), landlock(),
		space("home", home, "SANDBOX_HOME"), space("cache", cache.Dir, "SANDBOX_CACHE"),
	}
	return slices.Concat(settings, findings, mirrors(ctx, env), []Finding{secretsKey(ctx, env, home)}, artifacts(cache))
}

func failed(check string, err error) Finding {
	return Finding{check, Failure, err.Error(), hint.Of(err)}
}

func kvm(driver string) Finding {
	switch err := vm.CheckKVM(); {
	case err == nil:
		return Finding{"kvm", OK, vm.KVMDevice + " is usable", ""}
	case driver == spec.Firecracker, driver != spec.QEMU && errors.Is(err, vm.ErrKVMDenied):
		return failed("kvm", err)
	default:
		return Finding{"kvm", Warning, err.Error() + "; QEMU will emulate, which is not a security boundary", hint.Of(err)}
	}
}

func vmm(ctx context.Context, env config.Env, driver, source string) Finding {
	if driver == spec.QEMU {
		return Finding{"vmm", Warning, source + " asks for QEMU, which emulates and is not a security boundary", "where KVM works, take that out to run on Firecracker"}
	}
	program, err := firecracker.Installed(ctx, env)
	if err != nil {
		return failed("vmm", err)
	}
	return Finding{"vmm", OK, "Firecracker is " + cmp.Or(program, "pulled when it is needed"), ""}
}

func landlock() Finding {
	if version := vm.LandlockVersion(); version > 0 {
		return Finding{"landlock", OK, fmt.Sprintf("version %d confines each VMM to its own files", version), ""}
	}
	return Finding{"landlock", Warning, "this kernel has none, so a VMM can open any file that you can",
		"run Linux 5.13 or later, with landlock in the kernel's lsm= list"}
}

func space(check, dir, variable string) Finding {
	existing := dir
	for unix.Access(existing, unix.F_OK) != nil && existing != "/" {
		existing = filepath.Dir(existing)
	}
	var stat unix.Statfs_t
	if err := cmp.Or(unix.Access(existing, unix.W_OK|unix.X_OK), unix.Statfs(existing, &stat)); err != nil {
		return Finding{check, Failure, fmt.Sprintf("cannot write to %s: %v", existing, err), "set " + variable + " to a directory of yours"}
	}
	if stat.Flags&unix.ST_NOEXEC != 0 {
		return Finding{check, Failure, dir + " is mounted noexec, so no VMM can run from it", "set " + variable + " to a directory on another filesystem"}
	}
	if err := sparse.CheckHolesIn(existing); errors.Is(err, sparse.ErrNoHoles) {
		return failed(check, err)
	}
	free := int64(stat.Bavail) * stat.Bsize
	f := Finding{check, OK, fmt.Sprintf("%s free in %s", ui.Bytes(free), dir), ""}
	if free < comfortableSpace {
		f.Verdict, f.Cure = Warning, "run `sandbox prune`, remove sandboxes that you no longer need, or set "+variable
	}
	if free < leastSpace {
		f.Verdict = Failure
	}
	return f
}

// secretsKey finds no failure, since sandboxes without secrets work all the same.
func secretsKey(ctx context.Context, env config.Env, home string) Finding {
	place, err := secrets.Store{Home: home, Env: env}.Examine(ctx)
	if err != nil {
		return Finding{"secrets", Warning, err.Error(), hint.Of(err)}
	}
	return Finding{"secrets", OK, place, ""}
}

func artifacts(cache store.Store) (findings []Finding) {
	names, err := cache.Names()
	if err != nil {
		return []Finding{failed("images", err)}
	}
	var verified int64
	for _, name := range names {
		a, err := cache.Current(name)
		if err == nil {
			err = a.Verify()
		}
		if err != nil && !wasReplaced(cache, name, a) {
			cure := cmp.Or(hint.Of(err), fmt.Sprintf("run `sandbox image rm %s`, and it is pulled again when needed", name))
			findings = append(findings, Finding{"images", Failure, name + ": " + err.Error(), cure})
		}
		verified += a.Size()
	}
	switch old := cmp.Or(images.CheckAge(cache, images.Headless), images.CheckAge(cache, images.Desktop)); {
	case len(findings) > 0:
		return findings
	case !slices.Contains(names, images.Headless):
		return []Finding{{"images", Warning, "not pulled yet, so the first start needs the network", "run `sandbox image pull`"}}
	case old != nil:
		return []Finding{{"images", Warning, old.Error(), hint.Of(old)}}
	default:
		return []Finding{{"images", OK, fmt.Sprintf("%d verified, %s in all", len(names), ui.Bytes(verified)), ""}}
	}
}

// wasReplaced reports whether another command has dropped or rebuilt an artifact since it was read as a.
func wasReplaced(cache store.Store, name string, a store.Artifact) bool {
	names, _ := cache.Names()
	now, _ := cache.Current(name)
	return !slices.Contains(names, name) || now.Digest != a.Digest
}
