package workspace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
)

// backUp copies a file that is about to go, unless its repository has it. To the
// baseline, `git stash` or `git clean` in a guest is a change like any other, and
// it undoes work of which the host's file may be the last copy.
func (a *applier) backUp(host stat) error {
	if host.IsZero() || a.originals.inHistory(host.ID) {
		return nil
	}
	r, err := a.host.content(host.file)
	if isFleeting(err) {
		return errChanged
	} else if err != nil {
		return err
	}
	defer r.Close()
	if err = a.writeBackup(host.file, r); errors.Is(err, io.EOF) {
		return errChanged
	} else if err != nil {
		return hint.With(fmt.Errorf("keep a copy of your %s: %w", host.path, err), "make room in %s, and apply again", a.Backups)
	}
	return nil
}

func (a *applier) writeBackup(f file, content io.Reader) (err error) {
	if a.backup == "" {
		if err := os.MkdirAll(a.Backups, 0o700); err != nil {
			return err
		}
		if a.backup, err = os.MkdirTemp(a.Backups, time.Now().Format("2006-01-02-150405-")+a.Name+"-"); err != nil {
			return err
		}
		if err := errors.Join(durable.Sync(a.Backups), durable.Sync(filepath.Dir(a.Backups))); err != nil {
			return err
		}
	}
	t, err := openTree(a.backup)
	if err != nil {
		return err
	}
	defer t.close()
	err = (&staging{tree: t}).create(f, func(w io.Writer) error { _, err := io.CopyN(w, content, f.size); return err }, unix.Fsync)
	for _, dir := range t.open {
		err = errors.Join(err, dir.file.Sync())
	}
	return err
}
