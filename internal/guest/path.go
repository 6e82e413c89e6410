package guest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// pathScript sets a login shell's PATH, which most systems' /etc/profile has made anew.
const pathScript = "/etc/profile.d/01-sandbox-path.sh"

// pathIn returns the PATH of an environment that has one.
func pathIn(env []string) string {
	at := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	return strings.TrimPrefix(env[at], "PATH=")
}

// splitAtPath splits a value for PATH wherever it names the PATH that it replaces.
func splitAtPath(value string) []string {
	return strings.Split(strings.ReplaceAll(value, "${PATH}", "$PATH"), "$PATH")
}

// writePathScript makes pathScript do what the entries for PATH in env do.
func writePathScript(env []string) error {
	var script strings.Builder
	for _, entry := range env {
		if value, isPath := strings.CutPrefix(entry, "PATH="); isPath {
			quoted := strings.Join(splitAtPath(strings.ReplaceAll(value, "'", `'\''`)), `'"$PATH"'`)
			script.WriteString("export PATH='" + quoted + "'\n")
		}
	}
	if script.Len() > 0 {
		return errors.Join(os.MkdirAll(path.Dir(pathScript), 0o755), rewrite(pathScript, func(string) string { return script.String() }))
	}
	if _, err := os.Lstat(pathScript); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.Remove(pathScript)
}
