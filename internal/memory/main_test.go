package memory_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/objstore"
)

func TestMain(m *testing.M) { os.Exit(memorytest.Run(m)) }

// replica is an open vault whose every error ends the test.
type replica struct {
	*memory.Vault
	t testing.TB
}

func newPlace(t testing.TB, remote memorytest.Remote) memory.Place {
	return memory.Place{Env: new(config.ProcessEnv()), Dir: filepath.Join(t.TempDir(), "vault"), Remote: remote.URL, S3: objstore.Options{Endpoint: remote.Endpoint}}
}

func open(t testing.TB, place memory.Place) replica {
	t.Helper()
	v, err := memory.Open(t.Context(), place)
	memorytest.Check(t, err)
	t.Cleanup(v.Close)
	return replica{v, t}
}

// start makes a vault of files, or a new one if there are none.
func start(t testing.TB, remote memorytest.Remote, files map[string]string) replica {
	t.Helper()
	place := newPlace(t, remote)
	memorytest.Write(t, place.Dir, files)
	_, err := memory.Init(t.Context(), place, "")
	memorytest.Check(t, err)
	return open(t, place)
}

func clone(t testing.TB, remote memorytest.Remote) replica {
	t.Helper()
	place := newPlace(t, remote)
	_, err := memory.Pull(t.Context(), place, memory.SyncOptions{})
	memorytest.Check(t, err)
	return open(t, place)
}

func (r replica) write(path, content string) replica {
	r.t.Helper()
	memorytest.Write(r.t, r.Dir, map[string]string{path: content})
	return r
}

func (r replica) push() memory.Synced {
	r.t.Helper()
	result, err := r.Push(r.t.Context(), memory.SyncOptions{})
	memorytest.Check(r.t, err)
	return result
}

func (r replica) pull() memory.Synced {
	r.t.Helper()
	result, err := r.Pull(r.t.Context(), memory.SyncOptions{})
	memorytest.Check(r.t, err)
	return result
}

func (r replica) files() map[string]string { return memorytest.Read(r.t, r.Dir) }

// holds checks that each path is followed by its content.
func (r replica) holds(pairs ...string) {
	r.t.Helper()
	files := r.files()
	for i := 0; i < len(pairs); i += 2 {
		if got, ok := files[pairs[i]]; !ok || got != pairs[i+1] {
			r.t.Fatalf("%s holds %q (exists: %v), want %q", pairs[i], got, ok, pairs[i+1])
		}
	}
}
