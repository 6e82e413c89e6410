package firecracker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/operations"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/vm/guestram"
)

// Firecracker has no request for its state alone. But it writes the state first,
// and then gives up with noMemoryFile if the path for the RAM is a directory.
const noMemoryFile = "Cannot perform open on the memory backing file"

func (m *machine) Save(ctx context.Context, dir string, captured func()) error {
	ctx, cancel := m.While(ctx)
	defer cancel()
	state := filepath.Join(m.dir, vm.StateFile)
	defer os.Remove(state)
	if m.RAM.Process != nil {
		// The state comes first, since saving it writes to the guest's RAM.
		err := m.createSnapshot(ctx, ".")
		if err != nil && !strings.Contains(err.Error(), noMemoryFile) {
			return err
		}
		if os.Rename(state, filepath.Join(dir, vm.StateFile)) == nil {
			return m.RAM.Save(ctx, dir, captured)
		}
	}
	memory := filepath.Join(m.dir, guestram.WholeFile)
	defer os.Remove(memory)
	// Firecracker itself writes all of RAM, used or not.
	if err := durable.CheckRoom(dir, m.RAM.Size); err != nil {
		return err
	}
	if err := m.createSnapshot(ctx, guestram.WholeFile); err != nil {
		return err
	}
	captured()
	return errors.Join(sparse.Punch(memory), os.Rename(state, filepath.Join(dir, vm.StateFile)), os.Rename(memory, filepath.Join(dir, guestram.WholeFile)))
}

func (m *machine) createSnapshot(ctx context.Context, memory string) error {
	_, err := m.api.CreateSnapshot(operations.NewCreateSnapshotParamsWithContext(ctx).WithBody(
		&models.SnapshotCreateParams{SnapshotPath: new(vm.StateFile), MemFilePath: &memory},
	))
	return explain(ctx, "save the VM", err)
}

// quietConsole leaves out the error that Firecracker logs at every save.
type quietConsole struct{ io.Writer }

func (c quietConsole) Write(p []byte) (int, error) {
	if !bytes.Contains(p, []byte(noMemoryFile)) {
		return c.Writer.Write(p)
	}
	for line := range bytes.Lines(p) {
		if !bytes.Contains(line, []byte(noMemoryFile)) {
			_, _ = c.Writer.Write(line)
		}
	}
	return len(p), nil
}

// snapshotLoad has the field that replaced the SDK's.
type snapshotLoad struct {
	State  string `json:"snapshot_path"`
	Memory struct {
		Type string `json:"backend_type"`
		Path string `json:"backend_path"`
	} `json:"mem_backend"`
}

// restore loads a snapshot. It names no drive, since the snapshot refers to them by their names in Spec.Dir.
func (m *machine) restore(ctx context.Context, dir string, saved guestram.Saved) error {
	listening := make(chan struct{})
	close(listening)
	m.listening = listening
	load := snapshotLoad{State: filepath.Join(dir, vm.StateFile)}
	load.Memory.Type, load.Memory.Path = "File", saved.Base
	return explain(ctx, "restore the VM", put(ctx, m.api, "/snapshot/load", load))
}
