// Package state is the state directory: the name of every file in it, and its
// records, locks, checkpoints and logs. It starts no process and talks to none.
//
// Each change is committed by one rename. No PID is stored: the locks are flocks,
// which the kernel releases after any kill. docs/architecture.md lists the files.
package state

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sandbox/sandbox/internal/projects"
	"github.com/sandbox/sandbox/internal/spare"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/undo"
)

// Home is the state directory, SANDBOX_HOME.
type Home string

// Dir is the directory of one sandbox. Home.Dir is the way from a name to one.
type Dir string

// Checkpoint is a directory with a disk and, if the machine was running, the RAM
// that belongs to it. A sandbox's live state and its snapshots are checkpoints.
type Checkpoint string

// The prefixes of what lies between the sandboxes. No name begins with a dot.
const (
	lockPrefix    = ".lock-"
	stagingPrefix = ".new-"
	trashPrefix   = ".trash-"
)

// The directories of a sandbox that hold pinned drives.
const (
	FirstImagePin  = "image"
	DrivePinPrefix = "drive-"
)

const (
	ramName      = "ram"
	drivesName   = "drives.json"
	savedRAMName = "saved.json"
	// olderLogSuffix marks the part of a log that has been rotated out.
	olderLogSuffix = ".1"
)

func (h Home) file(names ...string) string { return filepath.Join(string(h), filepath.Join(names...)) }
func (h Home) sandboxes() string           { return h.file("sandboxes") }
func (h Home) dir(name string) Dir         { return Dir(h.file("sandboxes", name)) }
func (h Home) reserve() string             { return h.file("reserve") }
func (h Home) spaceLock() string           { return h.file("space.lock") }

// Copies holds the pinned artifacts of a cache that is on another filesystem.
func (h Home) Copies() string { return h.file("copies") }

// KeptOut lists the files of a project that were ever ignored or encrypted.
func (h Home) KeptOut(projectKey string) string { return h.file("projects", projectKey+".kept-out") }

// installLog has the output of a project's last install.
func (h Home) installLog(projectKey string) Log {
	return Log{h.file("projects", projectKey+".install.log"), 4 << 20}
}

// buildLog has the output of the last build of an image.
func (h Home) buildLog(image string) Log { return Log{h.file("builds", image+".log"), 4 << 20} }

// Undo returns the store of what commands have replaced.
func (h Home) Undo() undo.Store { return undo.Store{Dir: h.file("undo")} }

// Spares returns the store of disks that throwaways have left.
func (h Home) Spares() spare.Store { return spare.Store{Dir: h.file("spares")} }

// Projects returns the registry of projects.
func (h Home) Projects() projects.Registry { return projects.Registry{Home: string(h)} }

// Name returns the name of the sandbox.
func (d Dir) Name() string { return filepath.Base(string(d)) }

// Home returns the state directory that d is in.
func (d Dir) Home() Home { return Home(filepath.Dir(filepath.Dir(string(d)))) }

// Pin returns the directory of an artifact that is linked into the sandbox.
func (d Dir) Pin(name string) string { return d.file(name) }

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }
func (d Dir) nameLock() string        { return d.Home().file("sandboxes", lockPrefix+d.Name()) }
func (d Dir) staging() Dir            { return d.Home().dir(stagingPrefix + d.Name()) }
func (d Dir) record() string          { return d.file("sandbox.json") }
func (d Dir) agentFile() string       { return d.file("agent.json") }
func (d Dir) agentMark() string       { return d.file("agent.starting") }
func (d Dir) snapshots() string       { return d.file("snapshots") }
func (d Dir) unfinishedMark() string  { return d.file("keep.unfinished") }
func (d Dir) keepMark() string        { return d.file("keep") }

// Socket is where the supervisor listens.
func (d Dir) Socket() string { return d.file("control.sock") }

// HiddenSocket is the name of Socket during a suspend.
func (d Dir) HiddenSocket() string { return d.file("control.sock.hidden") }

// HasSocket reports whether a supervisor is running or was killed, since any other removes its socket.
func (d Dir) HasSocket() bool {
	_, err := os.Lstat(d.Socket())
	_, hiddenErr := os.Lstat(d.HiddenSocket())
	return err == nil || hiddenErr == nil
}

// WakerSocket is where the port waker of a suspended sandbox hands over its ports.
func (d Dir) WakerSocket() string { return d.file("doorman.sock") }

// RunLock is held by the supervisor.
func (d Dir) RunLock() string { return d.file("run.lock") }

// SaveLock is held by the supervisor while it saves, so that the next command
// waits for that even if the command that asked has been killed.
func (d Dir) SaveLock() string { return d.file("save.lock") }

// WorkspaceLock is held by whoever reads or changes the workspace's baseline.
func (d Dir) WorkspaceLock() string { return d.file("workspace.lock") }

// InstallLock is held by whoever runs the project's install in the sandbox.
func (d Dir) InstallLock() string { return d.file("install.lock") }

// StartMark exists from a start until the devcontainer's commands for that have been seen to.
func (d Dir) StartMark() string { return d.file("starting") }

// VM is the VMM's working directory.
func (d Dir) VM() string { return d.file("vm") }

// BaseRAM is a link to the saved RAM that the running VM's next save builds on.
func (d Dir) BaseRAM() string { return d.file("base.ram") }

// Authority is the gateway's CA. A fork gets a copy, since its processes trust it already.
func (d Dir) Authority() string { return d.file("authority.pem") }

// AsyncCalls holds the results of tool calls that were made with --async.
func (d Dir) AsyncCalls() string { return d.file("async") }

// ConsoleLog has the guest's console and the supervisor's own messages.
func (d Dir) ConsoleLog() Log { return Log{d.file("log"), 1 << 20} }

// NetLog has the guest's connections.
func (d Dir) NetLog() Log { return Log{d.file("net.log"), 1 << 20} }

// ToolLog is larger than the others, since it is the only record of what tools did on the host.
func (d Dir) ToolLog() Log { return Log{d.file("tools.log"), 32 << 20} }

// Live is the checkpoint that the sandbox runs from.
func (d Dir) Live() Checkpoint { return Checkpoint(d.file("live")) }

// Draft is a checkpoint that the holder of the name lock is writing.
func (d Dir) Draft() Checkpoint { return Checkpoint(d.file("draft")) }

// next is a checkpoint that has been committed to replace the live one.
func (d Dir) next() Checkpoint { return Checkpoint(d.file("next")) }

// Snapshot returns the checkpoint with this tag, which need not exist.
func (d Dir) Snapshot(tag string) (Checkpoint, error) {
	return Checkpoint(filepath.Join(d.snapshots(), tag)), CheckTag(tag)
}

// Removed is where an undo entry of rm has the sandbox.
func Removed(e undo.Entry) Dir { return Dir(filepath.Join(e.Dir, "sandbox")) }

// Replaced is an undo entry of a restore. It has a live checkpoint and its pins, as a sandbox does.
func Replaced(e undo.Entry) Dir { return Dir(e.Dir) }

func (c Checkpoint) file(name string) string { return filepath.Join(string(c), name) }
func (c Checkpoint) drivesFile() string      { return c.file(drivesName) }
func (c Checkpoint) snapshotFile() string    { return c.file("snapshot.json") }

// Disk is the writable disk.
func (c Checkpoint) Disk() string { return c.file("disk.img") }

// RAM is the directory of the saved machine.
func (c Checkpoint) RAM() string { return c.file(ramName) }

// Workspace holds the baseline, which describes the disk and so is copied with it.
func (c Checkpoint) Workspace() string { return c.file("workspace") }

// partialRAM is RAM that is being written or deleted.
func (c Checkpoint) partialRAM() string { return c.RAM() + ".part" }

// diskSum has the checksum that the disk had when it was copied here. A reflink reads no data, and so has none.
// For the copy of a running disk it is empty, until that becomes a snapshot.
func (c Checkpoint) diskSum() string { return c.file("disk.sum") }

// memorySavedMark exists while the vault has every note on the disk. No copy of a checkpoint has it.
func (c Checkpoint) memorySavedMark() string { return c.file("memory.saved") }

// InstalledName is the file, in a checkpoint and in an install of the cache, that identifies the install on its disk.
const InstalledName = "installed"

// undoLink names the undo entry that is to get the live state which c replaces. It
// is committed with c, so whoever finishes the replacement after a kill keeps that state too.
func (c Checkpoint) undoLink() string { return c.file("keep-replaced-in") }

func exists[Path ~string](path Path) bool {
	_, err := os.Stat(string(path))
	return err == nil
}

// Allocated returns the space that the files at or below paths take. Hard links count once.
func Allocated[Path ~string](paths ...Path) (total int64) {
	byInode := map[uint64]int64{}
	for _, path := range paths {
		_ = filepath.WalkDir(string(path), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				if info, err := entry.Info(); err == nil {
					byInode[info.Sys().(*syscall.Stat_t).Ino] = sparse.Allocated(info)
				}
			}
			return nil
		})
	}
	for _, size := range byInode {
		total += size
	}
	return total
}
