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
	memorytest.Need(t, "git", "git-remote-s3", "aws", "minio", "age", "ssh-keygen")
	testscript.Run(t, scripts("testdata/minio", func(env *testscript.Env) {
		remote := memorytest.MinIO(t)
		env.Setenv("REMOTE", remote.URL)
		env.Setenv("AWS_ENDPOINT_URL", remote.Endpoint)
		env.Setenv("RECOVERY", recovery(t, "memory-remote.md"))
		env.Setenv("ENCRYPTED_RECOVERY", recovery(t, "memory-encryption.md"))
	}))
}

// recovery returns the commands that a page of the manual gives for recovery.
func recovery(t *testing.T, page string) string {
	manual, err := os.ReadFile("../../docs/" + page)
	memorytest.Check(t, err)
	_, commands, _ := strings.Cut(string(manual), "## Recovery without sandbox")
	_, commands, _ = strings.Cut(commands, "```sh\n")
	commands, _, _ = strings.Cut(commands, "```")
	return commands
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
