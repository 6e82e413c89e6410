package firecracker

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/operations"

	"github.com/sandbox/sandbox/internal/sparse"
)

// The files of a snapshot.
const (
	stateFile  = "state"
	memoryFile = "memory"
)

func (m *machine) Save(ctx context.Context, dir string) error {
	ctx, cancel := m.While(ctx)
	defer cancel()
	state, memory := filepath.Join(m.dir, stateFile), filepath.Join(m.dir, memoryFile)
	defer os.Remove(state)
	defer os.Remove(memory)
	if _, err := m.api.CreateSnapshot(operations.NewCreateSnapshotParamsWithContext(ctx).WithBody(
		&models.SnapshotCreateParams{SnapshotPath: new(stateFile), MemFilePath: new(memoryFile)},
	)); err != nil {
		return explain(ctx, "save the VM", err)
	}
	// Firecracker writes all of RAM, used or not.
	if err := sparse.Punch(memory); err != nil {
		return err
	}
	return errors.Join(os.Rename(state, filepath.Join(dir, stateFile)), os.Rename(memory, filepath.Join(dir, memoryFile)))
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
func (m *machine) restore(ctx context.Context, dir string) error {
	listening := make(chan struct{})
	close(listening)
	m.listening = listening
	load := snapshotLoad{State: filepath.Join(dir, stateFile)}
	load.Memory.Type, load.Memory.Path = "File", filepath.Join(dir, memoryFile)
	return explain(ctx, "restore the VM", put(ctx, m.api, "/snapshot/load", load))
}
