package guest

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// settingsFilesList names the files that writeSettingsFiles has made, one a line.
const settingsFilesList = "/etc/sandbox/network-files"

// keepSettingsInSudo has sudo pass on the variables that the image's own rule does not name.
func keepSettingsInSudo() error {
	const rule = `Defaults env_keep += "UV_* YARN_* pnpm_config_* COREPACK_* CARGO_HTTP_CAINFO DENO_CERT *_SSL_CERT_FILE"` + "\n"
	const name = "/etc/sudoers.d/sandbox-network"
	err := rewrite(name, func(string) string { return rule })
	if err == nil {
		err = os.Chmod(name, 0o440) // or visudo complains
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the image has no sudo
	}
	return err
}

// writeSettingsFiles makes the files that the host sends, and removes those that it sent before and
// no longer does. It leaves alone a file that the image or the user has made.
func writeSettingsFiles(files map[string]string) (err error) {
	list, _ := os.ReadFile(settingsFilesList)
	ours := strings.Fields(string(list))
	for _, name := range ours {
		if _, kept := files[name]; !kept {
			err = errors.Join(err, os.RemoveAll(name))
		}
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		_, err := os.Lstat(name)
		return err == nil && !slices.Contains(ours, name)
	})
	write := func(name, text string) {
		err = errors.Join(err, os.MkdirAll(path.Dir(name), 0o755), rewrite(name, func(string) string { return text }))
	}
	if !slices.Equal(names, ours) {
		write(settingsFilesList, strings.Join(names, "\n"))
	}
	for _, name := range names {
		write(name, files[name])
	}
	return err
}
