// Package workspace keeps a copy of a project in a guest, and brings the guest's
// work home. It knows nothing of VMs.
//
// All rests on the baseline: the version of each file that both sides last had,
// and the host's commit that those versions stand on. A side whose file differs
// from the baseline has changed that file. Sync sends the host's changes and
// Apply takes the guest's; neither overwrites the other side's. git in a guest
// can put older versions back, so the baseline also keeps a trail of them, by
// which judge.go tells what the guest has authored.
//
// The host keeps the baseline and makes every decision. The guest's half, in the
// files named guest*.go, only says what it has and does as it is told.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// Project is what to copy.
type Project struct {
	Dir string // absolute, without links
	// Hide and Include are lines as in .gitignore.
	Hide, Include []string
	// Private are folders that are neither copied nor written to, such as the vault.
	Private []string
	// KeptOut is the file that remembers what was kept out, for all of the
	// project's sandboxes. Nothing is remembered if it is "".
	KeptOut string
}

// Workspace is one guest's copy of a project.
type Workspace struct {
	Project
	// State is the directory of the baseline, which must go wherever the guest's
	// disk goes. Its files are replaced rather than changed, so copies may be links.
	State string
	// Lock is the file that whoever replaces State must lock, and so lies outside it.
	Lock string
	// BeginUndo makes the entry in which Apply or Output keeps what it replaces.
	BeginUndo func(kind undo.Kind, summary string) (*undo.Held, error)
	Guest     wire.Opener
	// Name is the sandbox's, which its branches are named after.
	Name string
	// Volatile says that the guest's disk will not outlive its VM.
	Volatile bool
	// Started is when the guest was made, and OutputRoom the most that it can hold. Only Output needs them.
	Started    time.Time
	OutputRoom int64
}

// Check refuses a project that is too much to copy, without reading any file.
func (p Project) Check(ctx context.Context) error {
	_, err := p.list(ctx, nil, p.loadKeptOut())
	return err
}

func (p Project) checkPlace() error {
	home, err := os.UserHomeDir()
	if err == nil {
		home, err = filepath.EvalSymlinks(home)
	}
	if _, inside := within(p.Dir, home); err == nil && inside {
		err := fmt.Errorf("the project is %s, which would give a sandbox your whole home directory", p.Dir)
		return hint.With(err, "run `sandbox init` in the folder that you mean")
	}
	return nil
}

// Counterpart returns where a guest has the host's directory dir.
func (p Project) Counterpart(dir string) (string, bool) {
	name, inside := within(p.Dir, dir)
	if !inside || name != "" && p.hideRules().Forbids(name) {
		return "", false
	}
	return filepath.Join(wire.Workspace, name), true
}

// within returns path as it is named from dir, which is "" for dir itself.
func within(dir, path string) (string, bool) {
	if path == dir {
		return "", true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// converse is Converse that also waits for talk, which here uses the caller's
// files. It ends soon after ctx, since the connection is closed under it.
func converse[Request, Reply any](ctx context.Context, w *Workspace, service wire.Service[Request, Reply], request Request, talk func(*protocol.Conn) error) (Reply, error) {
	var talking sync.Mutex
	over := false
	defer func() {
		talking.Lock()
		defer talking.Unlock()
		over = true
	}()
	return service.Converse(ctx, w.Guest, request, func(s *wire.Stream) (reply Reply, err error) {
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
