package guest

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestAFailureNamesAFileOfTheWorkDir(t *testing.T) {
	root := expect.Files{"app/server.py": "", "app/package.json": "", "app/bin/start": "", "app/both": "", "here/both": ""}.Write(t, t.TempDir())
	for text, want := range map[string]bool{
		"./bin/start": true, "No module named 'server'": true, "ENOENT: open '" + root + "/here/package.json'": true,
		"/usr/bin/false": false, "cat both": false, "3 tests failed": false,
	} {
		if namesFileOf(root+"/app", root+"/here", text) != want {
			t.Errorf("for %q, want %v", text, want)
		}
	}
}
