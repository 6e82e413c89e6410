package memory_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/memory/remote"
	"github.com/sandbox/sandbox/internal/objstore"
)

// The tests in this file are what every kind of remote must pass.

func storeOf(t *testing.T, r memorytest.Remote) objstore.Store {
	t.Helper()
	s, err := objstore.Open(t.Context(), r.URL, objstore.Config{Options: objstore.Options{Endpoint: r.Endpoint}})
	memorytest.Check(t, err)
	return s
}

func list(t *testing.T, r memorytest.Remote, dir string) []objstore.Object {
	t.Helper()
	objects, err := storeOf(t, r).List(t.Context(), dir)
	memorytest.Check(t, err)
	return objects
}

// fails checks that err names a cause and a next step.
func fails(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) || hint.Of(err) == "" {
		t.Fatalf("got %v (hint %q), want an error with %q and a hint", err, hint.Of(err), cause)
	}
}

func TestExactlyOneConditionalWriteWins(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		s, version := storeOf(t, r), objstore.Absent
		for round := range 5 {
			var winners atomic.Int32
			var winner atomic.Value
			var group errgroup.Group
			for writer := range 8 {
				group.Go(func() error {
					body := fmt.Sprint(round, writer)
					if err := s.Put(t.Context(), "a/b#c", strings.NewReader(body), version); err != nil && !errors.Is(err, objstore.ErrChanged) {
						return err
					} else if err == nil {
						winners.Add(1)
						winner.Store(body)
					}
					return nil
				})
			}
			memorytest.Check(t, group.Wait())
			data, next, err := s.Read(t.Context(), "a/b#c")
			if version = next; err != nil || winners.Load() != 1 || string(data) != winner.Load() {
				t.Fatalf("%d writers won and %q is stored: %v", winners.Load(), data, err)
			}
		}
		if objects := list(t, r, "a/"); len(objects) != 1 || objects[0].Key != "a/b#c" || objects[0].Size != 3 {
			t.Fatal(objects)
		}
		memorytest.Check(t, errors.Join(s.Delete(t.Context(), "a/b#c"), s.Delete(t.Context(), "a/b#c")))
		if _, _, err := s.Read(t.Context(), "a/b#c"); !errors.Is(err, objstore.ErrNotFound) {
			t.Fatal(err)
		}
	})
}

func TestFirstPushesAtOnceEndInOneHistory(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		for _, format := range []remote.Format{remote.Native, remote.GitRemoteS3} {
			r := memorytest.Remote{URL: r.URL + "-" + string(format), Endpoint: r.Endpoint}
			var group errgroup.Group
			for _, v := range []replica{start(t, r, nil).write("a.md", "a"), start(t, r, nil).write("b.md", "b"), start(t, r, map[string]string{"c.md": "c"})} {
				group.Go(func() error {
					_, err := v.Push(t.Context(), memory.SyncOptions{Format: format})
					return err
				})
			}
			memorytest.Check(t, group.Wait())
			r.URL += "/" // the same remote
			all := clone(t, r)
			all.holds("a.md", "a", "b.md", "b", "c.md", "c")
			memorytest.Sound(t, all.Dir)
			if got := all.push(); got.Format != format || got.Sent != 0 {
				t.Fatalf("%+v", got)
			}
		}
	})
}

func TestCompactionUnderReaders(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		const pushes = 60
		writer := start(t, r, nil)
		writer.push()
		var readers errgroup.Group
		var done atomic.Bool
		readers.Go(func() error {
			for !done.Load() {
				if _, err := memory.Pull(t.Context(), newPlace(t, r), memory.SyncOptions{}); err != nil {
					return err
				}
			}
			return nil
		})
		for i := range pushes {
			writer.write(fmt.Sprintf("facts/%d.md", i%7), strings.Repeat("a line\n", i)).push()
		}
		done.Store(true)
		memorytest.Check(t, readers.Wait())
		if n := len(list(t, r, "bundles/")); n > 32 {
			t.Errorf("%d bundles are left of %d pushes", n, pushes)
		}
		last := clone(t, r)
		if !maps.Equal(last.files(), writer.files()) {
			t.Error("the clone differs")
		}
		memorytest.Sound(t, last.Dir)
		memorytest.Sound(t, writer.Dir)
	})
}

func TestDamageChangesNothingAndCanBeRepaired(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		s, writer := storeOf(t, r), start(t, r, nil)
		writer.push()
		reader := clone(t, r)
		for name, damage := range map[string]func(key string, data []byte) error{
			"flipped": func(key string, data []byte) error {
				data[len(data)-30] ^= 1
				return s.Put(t.Context(), key, strings.NewReader(string(data)), objstore.Any)
			},
			"cut": func(key string, data []byte) error {
				return s.Put(t.Context(), key, strings.NewReader(string(data[:100])), objstore.Any)
			},
			"missing": func(key string, _ []byte) error { return s.Delete(t.Context(), key) },
		} {
			before := reader.files()
			writer.write("sound.md", name).push()
			writer.write("damaged.md", name).push()
			bundles := list(t, r, "bundles/")
			key := bundles[len(bundles)-1].Key
			body, err := s.Open(t.Context(), key)
			memorytest.Check(t, err)
			data, err := io.ReadAll(body)
			memorytest.Check(t, errors.Join(err, body.Close(), damage(key, data)))

			_, err = reader.Pull(t.Context(), memory.SyncOptions{})
			if fails(t, err, key+" is damaged"); !maps.Equal(reader.files(), before) {
				t.Fatalf("%s: a failed pull changed the vault", name)
			}
			if name != "flipped" {
				_, err = writer.Push(t.Context(), memory.SyncOptions{})
				fails(t, err, key+" is damaged")
			}
			_, err = writer.Push(t.Context(), memory.SyncOptions{Repair: true})
			memorytest.Check(t, err)
			reader.pull()
			reader.holds("sound.md", name, "damaged.md", name)
		}
	})
}

func TestReplacedRemoteLosesNoLocalNote(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		mine := start(t, r, map[string]string{"mine.md": "mine"})
		if got := mine.push(); got.Replaced || got.Unrelated {
			t.Fatalf("%+v", got)
		}
		memorytest.Check(t, storeOf(t, r).Delete(t.Context(), "manifest.json"))
		start(t, r, map[string]string{"theirs.md": "theirs"}).push()
		mine.write("draft.md", "untracked")
		if got := mine.pull(); !got.Replaced || !got.Unrelated {
			t.Fatalf("%+v", got)
		}
		mine.holds("mine.md", "mine", "theirs.md", "theirs", "draft.md", "untracked")
	})
}

func TestNewerRemoteIsRefusedByName(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		manifest := `{"format": "sandbox-memory", "version": 3, "bundles": "elsewhere"}`
		memorytest.Check(t, storeOf(t, r).Put(t.Context(), "manifest.json", strings.NewReader(manifest), objstore.Any))
		_, err := start(t, r, nil).Push(t.Context(), memory.SyncOptions{})
		fails(t, err, "newer sandbox (format 3")
	})
}

func TestADirectoryThatIsGoneIsNotMadeAnew(t *testing.T) {
	r := memorytest.Directory(t)
	mine := start(t, r, map[string]string{"mine.md": "mine"})
	mine.push()
	memorytest.Check(t, os.RemoveAll(r.URL))
	if _, err := mine.Push(t.Context(), memory.SyncOptions{}); !errors.Is(err, objstore.ErrUnreachable) {
		t.Fatalf("got %v", err)
	}
	memorytest.Check(t, os.Mkdir(r.URL, 0o700))
	if got := mine.push(); !got.Replaced || got.Sent == 0 {
		t.Fatalf("%+v", got)
	}
}
