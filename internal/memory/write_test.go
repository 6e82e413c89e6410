package memory_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestWriteKeepsANotesFormat(t *testing.T) {
	r := start(t, memorytest.Remote{}, map[string]string{"dos.md": "\xef\xbb\xbfold\r\n"})
	seen := map[string]memory.Version{"dos.md": r.VersionOf(t.Context(), "old\n")}
	for _, step := range []struct {
		path, content string
		isNew         bool
	}{{"dos.md", "a\nb\n", false}, {"dos.md", "a\nb\n", false}, {"dos.md", "a\r\nb\r\n", false}, {"new/deep/note.md", "c\n", true}} {
		written, err := r.Write(t.Context(), step.path, step.content, "", seen[step.path])
		if seen[step.path] = written.Version; err != nil || written.IsNew != step.isNew {
			t.Fatalf("%s: new is %v, %v", step.path, written.IsNew, err)
		}
	}
	r.holds("dos.md", "\xef\xbb\xbfa\r\nb\r\n", "new/deep/note.md", "c\n")
	if log, err := r.Log(t.Context(), memory.LogOptions{Note: "dos"}); err != nil || len(log) != 2 {
		t.Errorf("want a commit for the start and one for the change, got %v, %v", log, err)
	}
}

func TestWriteStaysAmongTheNotes(t *testing.T) {
	r := start(t, memorytest.Remote{}, map[string]string{".gitignore": "private.md\n", "private.md": "mine", "folder.md/a.md": "a", "file": "b"})
	outside := t.TempDir()
	memorytest.Check(t, os.Symlink(outside, filepath.Join(r.Dir, "out")))
	memorytest.Check(t, os.Symlink(filepath.Join(outside, "x.md"), filepath.Join(r.Dir, "link.md")))
	before := readable(t, r.Dir)
	for _, path := range []string{
		"", "../x.md", outside + "/x.md", "a/../x.md", "a//x.md", ".git/x.md", ".obsidian/x.md", "GIT~1/x.md", ".md", "run.sh", "a\n.md",
		"out/x.md", "link.md", "private.md", "folder.md", "file/x.md",
	} {
		if _, err := r.Write(t.Context(), path, "theirs", "", memory.Version{}); err == nil {
			t.Errorf("%q was written", path)
		}
	}
	if after := readable(t, r.Dir); !maps.Equal(before, after) || len(readable(t, outside)) > 0 {
		t.Errorf("the vault went from %v to %v, or was left", before, after)
	}
}

// readable returns what lies at the top of dir, with the contents of the files.
func readable(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	memorytest.Check(t, err)
	found := map[string]string{}
	for _, entry := range entries {
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		found[entry.Name()] = string(data)
	}
	return found
}
