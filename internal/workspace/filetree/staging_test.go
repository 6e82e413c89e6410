package filetree

import (
	"io"
	"os/exec"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestGitSeesNoStagedFile(t *testing.T) {
	dir := t.TempDir()
	expect.OK(t, exec.Command("git", "init", "--quiet", dir).Run())
	tree := expect.Must(Open(dir))
	defer tree.Close()
	staging := expect.Must(OpenStaging(t.Context(), tree))
	defer staging.Close()
	expect.OK(t, staging.Create(File{Path: "src/a"}, func(io.Writer) error { return nil }, func(int) error { return nil }))
	expect.Equal(t, string(expect.Must(exec.Command("git", "-C", dir, "status", "--porcelain", "--untracked-files=all").Output())), "")
}
