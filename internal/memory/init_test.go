package memory_test

import (
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestInitSeesWhatTheProjectTracks(t *testing.T) {
	for _, version := range []string{"2", "4"} {
		project := t.TempDir()
		memorytest.Write(t, project, map[string]string{"notes/a.md": "a\n"})
		memorytest.Git(t, project, "init")
		memorytest.Git(t, project, "add", "--all")
		memorytest.Git(t, project, "update-index", "--index-version", version)
		for dir, want := range map[string]bool{"/notes": true, "/note": false} {
			expect.Equal(t, expect.Must(memory.Init(t.Context(), memory.Place{Env: new(config.ProcessEnv()), Dir: project + dir}, "")).Tracked, want)
		}
	}
}
