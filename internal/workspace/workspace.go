// Package workspace keeps a copy of a project in a guest, and brings the guest's work back to
// the host. It knows nothing of VMs.
//
// The host stores a baseline: the version of each file that both sides last shared, and the
// host commit that those versions are based on. A side whose file differs from the baseline
// has changed that file. Sync sends the host's changes and Apply takes the guest's; neither
// overwrites the other side's. git in the guest can restore older versions, so the baseline
// also logs them (versionlog.go), and classify.go uses that log to tell the guest's own work
// from a revert.
//
// This package runs on the host, makes every decision, and distrusts every reply. The guest's
// side, guest/workcopy, only reports its files and follows instructions.
package workspace

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// Project describes the directory to copy.
type Project struct {
	Dir string // absolute, without links
	// Getenv is required: without the user's git settings, ignored files would be copied.
	Getenv git.Getenv
	// Hide and Include are lines as in .gitignore.
	Hide, Include []string
	// Private are folders that are neither copied nor written to, such as the vault.
	Private []string
	// KeptOut is the file that records which paths were ignored or encrypted. All of the
	// project's sandboxes share it. If it is "", nothing is recorded.
	KeptOut string

	// watch is set during a round of a Watch.
	watch *Watch
}

// Workspace is one guest's copy of a project.
type Workspace struct {
	Project
	// State is the baseline's directory, which must be copied and restored with the guest's
	// disk. Its files are replaced and never edited, so a copy may use hard links.
	State string
	// Lock is the file to lock before replacing State. It lies outside State.
	Lock string
	// BeginUndo creates the undo entry in which Apply or Output saves the files that it
	// replaces.
	BeginUndo func(kind undo.Kind, summary string) (*undo.Held, error)
	Guest     wire.Opener
	// Name is the sandbox's name, from which branch names are made.
	Name string
	// Volatile says that the guest's disk will not outlive its VM.
	Volatile bool
	// OverInstall says that the first copy goes over what an install has made of an earlier one.
	// Its files then replace the install's, and count as newer than what was built from them.
	OverInstall bool
	// KeepsInodes is for a guest whose watchers may follow a file's inode and not its name.
	KeepsInodes bool
	// Started is when the guest was created, and OutputRoom is the most bytes that the guest
	// can hold. Only Output uses them.
	Started    time.Time
	OutputRoom int64
}

// Check fails if the project is too large to copy. It reads no file's content.
func (p Project) Check(ctx context.Context) error {
	_, err := p.list(ctx, nil, p.loadExcluded())
	return err
}

// holdsHome reports whether dir is the user's home directory, or lies above it.
func (p Project) holdsHome(dir string) bool {
	home, err := filepath.EvalSymlinks(p.Getenv("HOME"))
	_, inside := within(dir, home)
	return err == nil && inside
}

// GuestPath returns the guest's path for the host's directory dir.
func (p Project) GuestPath(dir string) (string, bool) {
	name, inside := within(p.Dir, dir)
	if !inside || name != "" && p.hideRules().Forbids(name) {
		return "", false
	}
	return filepath.Join(wire.Workspace, name), true
}

// within returns path relative to dir, or "" for dir itself. It reports false if path is
// outside dir.
func within(dir, path string) (string, bool) {
	if path == dir {
		return "", true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// callGuest is Converse, but does not return while talk is running, because talk uses the
// caller's files. Cancelling ctx closes the connection, which ends talk promptly.
func callGuest[Request, Reply any](ctx context.Context, w *Workspace, service wire.Service[Request, Reply], request Request, talk func(*protocol.Conn) error) (Reply, error) {
	var talking sync.Mutex
	over := false
	defer func() {
		talking.Lock()
		defer talking.Unlock()
		over = true
	}()
	guest := w.Guest
	if w.watch != nil {
		guest = interruptible(guest)
	}
	return service.Converse(ctx, guest, request, func(s *wire.Stream) (reply Reply, err error) {
		talking.Lock()
		defer talking.Unlock()
		if over {
			return reply, context.Canceled
		}
		l := protocol.NewConn(s)
		l.MaxJSON = 4 << 20 // which has room for 90,000 refs
		if err = talk(l); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return reply, err
		}
		return service.Reply(s)
	})
}
