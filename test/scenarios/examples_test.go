package scenarios

import (
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"
)

// example NAME copies that folder of examples, and goes there.
func exampleCmd(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[0]), os.DirFS(filepath.Join("../../examples", args[0]))))
	ts.Check(ts.Chdir(args[0]))
}
