package boot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/state"
)

// The name of an install in the cache is installPrefix and three digests: of its project, of its
// system and settings, and of its input files. Installs that differ only in the last are a family.
const installPrefix = "install-"

// keptInstalls is how many installs the cache keeps for each project.
const keptInstalls = 3

// Install describes a project's install.
type Install struct {
	// Settings and Inputs identify its commands, and the files that they read.
	Settings, Inputs string
	// Run installs on a copy of warm, or else on a blank disk. It returns that disk, and the mark for sandboxes that start from it.
	Run func(ctx context.Context, warm store.Artifact) (disk *os.File, mark string, _ error)
}

func shortDigest(parts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// projectInstalls begins the names of the installs of r's project.
func (h Host) projectInstalls(r state.Record) string {
	return installPrefix + shortDigest(string(h.Home), r.ProjectID()) + "-"
}

// EnsureInstall returns the disk that a new sandbox like r starts from, and runs the install first if
// the cache lacks that. The caller holds the cache.
func (h Host) EnsureInstall(ctx context.Context, r state.Record, install Install) (store.Artifact, error) {
	system, err := h.identifySystem(ctx, r)
	if err != nil {
		return store.Artifact{}, err
	}
	family := h.projectInstalls(r) + shortDigest(system, install.Settings) + "-"
	name, isNew := family+shortDigest(install.Inputs), false
	build := func(ctx context.Context, out, _ string) error {
		var warm store.Artifact
		if earlier := h.installs(family); len(earlier) > 0 {
			warm = earlier[0]
		}
		disk, mark, err := install.Run(ctx, warm)
		if err != nil {
			return err
		}
		defer disk.Close()
		defer h.Report.Spin("Saving the install")()
		isNew = true
		return errors.Join(images.PackOpenDisk(disk, out), os.WriteFile(filepath.Join(out, state.InstalledName), []byte(mark), 0o600))
	}
	recipe := store.Recipe{Name: name, Volatile: true, Plan: func(context.Context) (store.Plan, error) {
		return store.Plan{Source: r.Project, Description: "the install of " + r.Project, Build: build}, nil
	}}
	a, err := h.ensureUntouched(ctx, recipe)
	if isNew {
		h.DropInstalls(r, keptInstalls)
	}
	return a, err
}

// identifySystem returns a text that changes with all that r's commands find outside the project.
func (h Host) identifySystem(ctx context.Context, r state.Record) (string, error) {
	driver, err := h.chooseDriver(r.Settings.Driver)
	if err != nil {
		return "", err
	}
	library := h.library(driver)
	image, err := library.Image(ctx, r.ImageSpec(), h.Cache.Ensure)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s %v %s %#v %q", image.Digest, r.Settings.Disk, r.Settings.Init, r.Toolchains, r.ReadOnlyDisks()), nil
}

// installs returns those whose names have this prefix, with the newest first.
func (h Host) installs(prefix string) (found []store.Artifact) {
	names, _ := h.Cache.Names()
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if a, err := h.Cache.Current(name); err == nil && !a.Touched() {
			found = append(found, a)
		}
	}
	slices.SortFunc(found, func(a, b store.Artifact) int { return cmp.Compare(b.Created.UnixNano(), a.Created.UnixNano()) })
	return found
}

// DropInstalls deletes all but the newest installs of r's project, and the templates that were made of them.
func (h Host) DropInstalls(r state.Record, keep int) {
	installs := h.installs(h.projectInstalls(r))
	names, _ := h.Cache.Names()
	for _, a := range installs[min(keep, len(installs)):] {
		for _, name := range names {
			if strings.Contains(name, a.Name) {
				h.Cache.Drop(name)
			}
		}
	}
}

// isStaleInstall reports whether a is an install whose project has gone or has a newer one, or a template of such an install.
func (h Host) isStaleInstall(a store.Artifact) bool {
	_, digests, isInstall := strings.Cut(a.Name, installPrefix)
	if !isInstall || !strings.HasPrefix(a.Name, installPrefix) && !strings.HasPrefix(a.Description, installKind) {
		return false
	}
	project, _, _ := strings.Cut(digests, "-")
	installs := h.installs(installPrefix + project + "-")
	if len(installs) == 0 {
		return true
	}
	_, err := os.Stat(installs[0].Source)
	return errors.Is(err, fs.ErrNotExist) || !strings.Contains(a.Name, installs[0].Name)
}
