package store_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/store"
)

// cache is a store with one recipe, whose artifact holds its source.
type cache struct {
	store.Store
	builds atomic.Int64
}

func newCache(t *testing.T) *cache { return &cache{Store: store.Store{Dir: t.TempDir()}} }

func (c *cache) recipe(revision, source string) store.Recipe {
	build := func(_ context.Context, out, _ string) error {
		c.builds.Add(1)
		return errors.Join(os.Mkdir(out+"/sub", 0o700), os.WriteFile(out+"/sub/file", []byte(source), 0o700))
	}
	return store.Recipe{Name: "thing", Revision: revision, Plan: func(context.Context) (store.Plan, error) {
		return store.Plan{Source: source, Build: build}, nil
	}}
}

func (c *cache) update(t *testing.T, source string) store.Artifact {
	return expect.Must(c.Update(t.Context(), c.recipe("1", source)))
}

func content(t *testing.T, a store.Artifact) string {
	t.Helper()
	expect.OK(t, a.Verify())
	return string(expect.Must(os.ReadFile(a.Path("sub/file"))))
}

func overwrite(t *testing.T, path, text string) {
	expect.OK(t, durable.WriteFile(path, []byte(text), 0o600))
}

func TestParallelCallersBuildOnce(t *testing.T) {
	c := newCache(t)
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			a, err := c.Ensure(t.Context(), c.recipe("1", "a"))
			return errors.Join(err, a.Verify())
		})
	}
	expect.OK(t, group.Wait())
	expect.Equal(t, c.builds.Load(), 1)
}

func TestWhatCausesARebuild(t *testing.T) {
	ensure, update := store.Store.Ensure, store.Store.Update
	for name, c := range map[string]struct {
		damaged, with    string
		call             func(store.Store, context.Context, store.Recipe) (store.Artifact, error)
		revision, source string
		want             string
		builds           int64
	}{
		"ensure, new source":   {"", "", ensure, "1", "b", "a", 1},
		"ensure, new revision": {"", "", ensure, "2", "b", "b", 2},
		"ensure, wrong size":   {"sub/file", "", ensure, "1", "a", "a", 2},
		"ensure, bad manifest": {"manifest.json", "{", ensure, "1", "a", "a", 2},
		"update, same source":  {"", "", update, "1", "a", "a", 1},
		"update, new source":   {"", "", update, "1", "b", "b", 2},
		"update, wrong bytes":  {"sub/file", "x", update, "1", "a", "a", 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCache(t)
			if a := s.update(t, "a"); c.damaged != "" {
				overwrite(t, a.Path(c.damaged), c.with)
			}
			expect.Equal(t, content(t, expect.Must(c.call(s.Store, t.Context(), s.recipe(c.revision, c.source)))), c.want)
			expect.Equal(t, content(t, expect.Must(s.Current("thing"))), c.want)
			expect.Equal(t, s.builds.Load(), c.builds)
		})
	}
}

func TestAnUpdateThatFindsNothingNewResetsTheAge(t *testing.T) {
	c := newCache(t)
	c.update(t, "one")
	expect.OK(t, exec.Command("touch", "-h", "-d", "3 hours ago", filepath.Join(c.Dir, "refs", "thing")).Run())
	expect.Must(c.Ensure(t.Context(), c.recipe("1", "one")))
	expect.Equal(t, int(c.Age("thing").Hours()+0.5), 3)
	c.update(t, "one")
	expect.Equal(t, int(c.Age("thing").Hours()), 0)
	expect.Equal(t, c.builds.Load(), 1)
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	c := newCache(t)
	overwrite(t, c.update(t, "a").Path("manifest.json"), `{"version": 99}`)
	_, err := c.Ensure(t.Context(), c.recipe("1", "a"))
	expect.Error(t, err, "manifest.json was written by a newer sandbox (format 99")
}

func TestAFailedBuildKeepsTheOldArtifactAndLeavesNothing(t *testing.T) {
	c := newCache(t)
	c.update(t, "a")
	before := expect.Tree(t, c.Dir)
	err := expect.OnFullDisk(t, func() error {
		_, err := c.Update(t.Context(), c.recipe("1", string(make([]byte, 2*expect.Room))))
		return err
	})
	expect.Is(t, err, syscall.EFBIG)
	expect.Equal(t, expect.Tree(t, c.Dir), before)
}

// TestMain plays a command that updates a cache, when there is one to be killed.
func TestMain(m *testing.M) {
	if dir := os.Getenv("UPDATE_CACHE"); dir != "" {
		c := cache{Store: store.Store{Dir: dir}}
		expect.Must(c.Update(context.Background(), c.recipe("1", "b")))
		syscall.Exit(0)
	}
	m.Run()
}

func TestAKillAtAnyStepLeavesTheOldArtifactOrTheNew(t *testing.T) {
	var seen []string
	for step, killed := 1, true; killed; step++ {
		t.Run(strconv.Itoa(step), func(t *testing.T) {
			killed = false
			c := newCache(t)
			c.update(t, "a")
			cmd := exec.Command(expect.Must(os.Executable()))
			cmd.Env = []string{"UPDATE_CACHE=" + c.Dir}
			killed = killBefore(t, cmd, step)
			seen = append(seen, content(t, expect.Must(c.Current("thing"))))
			for _, tree := range expect.Must(filepath.Glob(c.Dir + "/trees/*")) {
				content(t, expect.Must(store.Load(tree)))
			}
			expect.Equal(t, content(t, c.update(t, "b")), "b")
		})
	}
	expect.Equal(t, slices.Compact(seen), []string{"a", "b"})
}

func TestPinsShareOneCopyAndOutliveTheCache(t *testing.T) {
	elsewhere := expect.Must(os.MkdirTemp("/dev/shm", "store")) //nolint:usetesting // it has to be another filesystem
	defer os.RemoveAll(elsewhere)
	for name, home := range map[string]string{"same filesystem": t.TempDir(), "another": elsewhere} {
		t.Run(name, func(t *testing.T) {
			c, copies := newCache(t), home+"/copies"
			expect.Must(c.update(t, "old").Pin(home+"/one", copies))
			a := c.update(t, "a")
			one, two := expect.Must(a.Pin(home+"/one", copies)), expect.Must(a.Pin(home+"/two", copies))
			expect.Must(c.Remove(t.Context(), "thing"))
			expect.Must(c.Prune(t.Context(), copies, nothingStale))
			expect.Equal(t, content(t, expect.Must(store.Load(one.Dir))), "a")
			info := expect.Must(os.Stat(one.Path("sub/file")))
			expect.Equal(t, os.SameFile(info, expect.Must(os.Stat(two.Path("sub/file")))), true)
			expect.Equal(t, info.Mode(), 0o544)
			expect.Equal(t, len(expect.Must(filepath.Glob(copies+"/*"))) == 1, device(home) != device(c.Dir))

			expect.OK(t, errors.Join(os.RemoveAll(one.Dir), os.RemoveAll(two.Dir)))
			expect.Must(c.Prune(t.Context(), copies, nothingStale))
			expect.Equal(t, expect.Must(filepath.Glob(home+"/*/*")), nil)
		})
	}
}

func TestAPinIsNeverMissingWhileItIsReplaced(t *testing.T) {
	a, dir := newCache(t).update(t, "a"), t.TempDir()+"/pin"
	expect.Must(a.Pin(dir, ""))
	var over atomic.Bool
	var watcher errgroup.Group
	watcher.Go(func() (err error) {
		for err == nil && !over.Load() {
			_, err = os.Stat(dir)
		}
		return err
	})
	for range 200 {
		expect.Must(a.Pin(dir, ""))
	}
	over.Store(true)
	expect.OK(t, watcher.Wait())
	expect.Equal(t, expect.Must(filepath.Glob(dir+"*")), []string{dir})
}

func device(path string) uint64 { return expect.Must(os.Stat(path)).Sys().(*syscall.Stat_t).Dev }

func TestRemoveCountsOnlyWhatItFrees(t *testing.T) {
	for _, pinned := range []bool{false, true} {
		c := newCache(t)
		if a := c.update(t, "a"); pinned {
			expect.Must(a.Pin(t.TempDir(), ""))
		}
		expect.Equal(t, expect.Must(c.Remove(t.Context(), "thing")).Freed == 0, pinned)
		expect.Equal(t, expect.Tree(t, c.Dir+"/trees"), expect.Files{})
		for _, name := range []string{"thing", "../lock"} {
			_, err := c.Remove(t.Context(), name)
			expect.Is(t, err, fs.ErrNotExist)
		}
	}
}

func TestPruneWaitsForHoldersAndKeepsWhatIsCurrent(t *testing.T) {
	c := newCache(t)
	c.update(t, "old")
	current := c.update(t, "a")
	expect.Files{"downloads/x": "x", "building/y/out/z": "z"}.Write(t, c.Dir)
	hold := expect.Must(c.Hold(t.Context()))
	var log []string
	c.Waiting = func(string) func() {
		log = append(log, fmt.Sprint("waited: ", hold.Close()))
		return func() {}
	}
	for _, removal := range expect.Must(c.Prune(t.Context(), t.TempDir(), nothingStale)) {
		log = append(log, removal.What)
	}
	expect.Equal(t, log, []string{"waited: <nil>", "downloads", "unfinished builds", "an old thing"})
	expect.Equal(t, content(t, current), "a")
}

func nothingStale(store.Artifact) bool { return false }
