package memory_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	memorytest.Need(t, "git")
	testscript.Run(t, scripts("testdata", nil))
}

func TestScriptsOnMinIO(t *testing.T) {
	t.Parallel()
	memorytest.Need(t, "git", "git-remote-s3", "aws", "minio")
	manual, err := os.ReadFile("../../docs/memory-remote.md")
	memorytest.Check(t, err)
	_, recovery, _ := strings.Cut(string(manual), "```sh\n")
	recovery, _, _ = strings.Cut(recovery, "```")
	testscript.Run(t, scripts("testdata/minio", func(env *testscript.Env) {
		remote := memorytest.MinIO(t)
		env.Setenv("REMOTE", remote.URL)
		env.Setenv("AWS_ENDPOINT_URL", remote.Endpoint)
		env.Setenv("RECOVERY", recovery)
	}))
}

func scripts(dir string, setup func(*testscript.Env)) testscript.Params {
	return testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, os.Environ()...)
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			if setup != nil {
				setup(env)
			}
			return nil
		},
	}
}
