package memory_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestScriptsWithGitFilters(t *testing.T) {
	t.Parallel()
	memorytest.Need(t, "git", "git-crypt", "git-lfs")
	testscript.Run(t, scripts("testdata/filters", nil))
}
