package state

import (
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/images/store"
)

// Installed returns the mark of the install that the checkpoint's disk has, or "".
func (c Checkpoint) Installed() string {
	mark, _ := os.ReadFile(c.file(InstalledName))
	return string(mark)
}

// MarkInstalled replaces that mark.
func (c Checkpoint) MarkInstalled(mark string) error {
	return durable.WriteFile(c.file(InstalledName), []byte(mark), 0o600)
}

// MarkInstalledAs gives a new checkpoint the mark of the install that it was made from. If a
// power cut loses the mark, the install only runs again.
func (c Checkpoint) MarkInstalledAs(install store.Artifact) error {
	mark, err := os.ReadFile(install.Path(InstalledName))
	if err != nil {
		return err
	}
	return os.WriteFile(c.file(InstalledName), mark, 0o600)
}

// NewInstallLog returns the empty log of a project's install.
func (h Home) NewInstallLog(projectKey string) (Log, error) {
	return h.installLog(projectKey).emptied()
}

// NewBuildLog returns the empty log of the image with this name.
func (h Home) NewBuildLog(image string) (Log, error) { return h.buildLog(image).emptied() }

func (l Log) emptied() (Log, error) {
	_, _ = os.Remove(l.Path), os.Remove(l.Path+olderLogSuffix)
	return l, os.MkdirAll(filepath.Dir(l.Path), 0o700)
}
