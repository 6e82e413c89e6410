// Package images pulls or builds everything that a sandbox boots from: the kernel, the root
// filesystem, a blank disk and the VMM. Each goes into the store once, and works offline from then
// on.
package images

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/download"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/vm"
)

const parallelDownloads = 6

// Library makes recipes. It is for use by one goroutine.
type Library struct {
	Store    store.Store
	Progress oci.Progress
	// Driver is called when a recipe needs a builder VM.
	Driver func(context.Context) (vm.Driver, error)
	// IsEmulated says that such a VM is slow.
	IsEmulated bool
	// Getenv returns the variables that choose Debian's mirrors.
	Getenv func(name string) string
	// Warnf tells of a build that goes on without security updates.
	Warnf func(format string, args ...any)
	// IsUpdating says that what is built will replace what the store has.
	IsUpdating bool
	// Transport carries downloads and requests to registries. It is nil for Go's default.
	Transport http.RoundTripper
	// Init is the binary that becomes a builder's init, as in machine.Config.
	Init string

	// The Debian mirror's data, loaded when a recipe first needs it.
	archive debian.Archive
	// releases has the release itself, and then its security updates if they could be had.
	releases []debian.Release
	index    *debian.Index
}

func (l *Library) downloads() download.Client {
	return download.Client{Dir: l.Store.Downloads(), Backoff: 500 * time.Millisecond, Transport: l.Transport}
}

func (l *Library) packages(ctx context.Context) (*debian.Index, error) {
	if l.index != nil {
		return l.index, nil
	}
	if !slices.Contains([]string{arch.AMD64, arch.ARM64}, arch.Host) {
		return nil, fmt.Errorf("there are no images for %s, only for %s and %s", arch.Host, arch.AMD64, arch.ARM64)
	}
	main, security, err := debian.Sources(os.DirFS("/"), l.Getenv)
	if err != nil {
		return nil, err
	}
	_, finish := l.Progress("Reading Debian's list of packages", 0)
	defer finish()
	l.archive, l.releases = debian.Archive{Keyring: debian.Keyring, Downloads: l.downloads()}, nil
	for _, source := range []debian.Source{main, security} {
		switch release, err := l.archive.Release(ctx, source); {
		case err == nil:
			l.releases = append(l.releases, release)
		case ctx.Err() == nil && source.MayBeLeftOut(err, l.IsUpdating):
			l.Warnf("going on without Debian's security updates: %v; %s", err, hint.Of(err))
		default:
			return nil, err
		}
	}
	l.index, err = l.archive.Index(ctx, l.releases[0], l.releases[1:]...)
	return l.index, err
}

// pull downloads packages, and hands each to unpack as it arrives.
func (l *Library) pull(ctx context.Context, what string, packages []debian.Package, unpack func(file string) error) error {
	var size int64
	for _, p := range packages {
		size += p.Size
	}
	advance, finish := l.Progress(fmt.Sprintf("Pulling %s (%d MB)", what, size/1e6), 2*size)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	cores := semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))
	// Start with the largest, so that one core is not left unpacking a large package at the end.
	for _, p := range slices.SortedFunc(slices.Values(packages), func(a, b debian.Package) int { return cmp.Compare(b.Size, a.Size) }) {
		group.Go(func() error {
			file, err := l.archive.Fetch(ctx, p, advance)
			if err != nil {
				return err
			}
			if err := cores.Acquire(ctx, 1); err != nil {
				return err
			}
			defer cores.Release(1)
			defer advance(p.Size)
			if err := unpack(file); err != nil {
				return fmt.Errorf("unpack %s: %w", p.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// revision identifies a recipe by a hash of its inputs.
func revision(inputs ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%q", inputs)))
}

func writeFile(path string, content io.Reader, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return cmp.Or(err, f.Close())
}
