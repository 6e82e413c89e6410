package guest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
)

// roleScript returns a script that runs this binary in a role, followed by the script's name and its
// arguments. It needs a shell only for a loader's arguments, since a #! line takes but one.
func roleScript(self []string, role string) string {
	run := strings.Join(self, " ") + " " + role
	if len(self) > 1 {
		return "#!/bin/sh\nexec " + run + " \"$0\" \"$@\"\n"
	}
	return "#!" + run + "\n"
}

// linkIfFree leaves alone what the image or the user has put at name.
func linkIfFree(target, name string) error {
	if _, err := os.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(os.MkdirAll(path.Dir(name), 0o755), os.Symlink(target, name))
}
