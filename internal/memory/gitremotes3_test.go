package memory_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/memory/remote"
)

func TestJammedGitRemoteS3IsMended(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	a := start(t, r, map[string]string{"a.md": "a"})
	_, err := a.Push(t.Context(), memory.SyncOptions{Format: remote.GitRemoteS3})
	memorytest.Check(t, err)

	// Another pusher died long ago, leaving its lock and a second bundle.
	b, branch := start(t, r, map[string]string{"b.md": "b"}), filepath.Join(r.URL, "refs/heads/main")
	memorytest.Git(t, b.Dir, "bundle", "create", filepath.Join(branch, memorytest.Git(t, b.Dir, "rev-parse", "main")+".bundle"), "main")
	memorytest.Write(t, branch, map[string]string{"LOCK#.lock": ""})
	memorytest.Check(t, os.Chtimes(filepath.Join(branch, "LOCK#.lock"), time.Time{}, time.Now().Add(-2*time.Minute)))

	head := a.push().Head
	if left := list(t, r, "refs/"); len(left) != 1 || left[0].Key != "refs/heads/main/"+head+".bundle" {
		t.Fatal(left)
	}
	clone(t, r).holds("a.md", "a", "b.md", "b")
}
