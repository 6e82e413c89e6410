package guest

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// standbyPatience is how long a helper that stands by may take to show that it has not been stopped.
	standbyPatience = time.Second
	// replaceDelay lets a command start, or watchers react to a push, before a helper starts for the next call.
	replaceDelay = 200 * time.Millisecond
)

// helperSetting is what a helper is started with.
type helperSetting struct {
	uid, gid uint32
	env      []string
}

func (s helperSetting) equal(other helperSetting) bool {
	return s.uid == other.uid && s.gid == other.gid && slices.Equal(s.env, other.env)
}

// settingOfOwner returns the setting of a helper that runs as the owner of dir.
func settingOfOwner(dir string, env []string) (helperSetting, error) {
	var owner unix.Stat_t
	if err := unix.Stat(dir, &owner); err != nil {
		return helperSetting{}, &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	return helperSetting{owner.Uid, owner.Gid, env}, nil
}

// standby has helpers that were started ahead of their calls.
type standby struct {
	setting func() (helperSetting, error)
	start   func(helperSetting) (helper, error)
	// isKept has each call leave a helper for the next.
	isKept bool

	// filling is held for the whole of a fill, and taken before mu.
	filling sync.Mutex
	mu      sync.Mutex
	waiting []waitingHelper
}

type waitingHelper struct {
	helper
	setting helperSetting
}

func offerStandBy(services wire.Mux, workspace, memory *standby) {
	wire.StandBy.Handle(services, func(_ *wire.Stream, req wire.StandByRequest) (wire.None, error) {
		return wire.None{}, errors.Join(workspace.fill(req.Workspace), memory.fill(req.Memory))
	})
}

// fill starts helpers until enough stand by, and waits until they are ready.
func (s *standby) fill(enough int) error {
	s.filling.Lock()
	defer s.filling.Unlock()
	s.mu.Lock()
	missing := enough - len(s.waiting)
	s.mu.Unlock()
	for range missing {
		setting, err := s.setting()
		if err != nil {
			return err
		}
		h, err := s.start(setting)
		if err == nil {
			err = wire.AwaitReady(context.Background(), h.conn)
		}
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.waiting = append(s.waiting, waitingHelper{h, setting})
		s.mu.Unlock()
	}
	return nil
}

// open connects to a helper for one call.
func (s *standby) open(ctx context.Context) (net.Conn, error) {
	h, err := s.takeOrStart(ctx)
	if err == nil && s.isKept {
		go func() {
			<-h.ended
			time.Sleep(replaceDelay)
			_ = s.fill(1) // or else the next call starts its own
		}()
	}
	return h.conn, err
}

// takeOrStart takes a helper that stands by only if it is still as a new one would be.
func (s *standby) takeOrStart(ctx context.Context) (helper, error) {
	setting, err := s.setting()
	if err != nil {
		return helper{}, err
	}
	if h, ok := s.take(); ok {
		ctx, cancel := context.WithTimeout(ctx, standbyPatience)
		defer cancel()
		if h.setting.equal(setting) && wire.AwaitReady(ctx, h.conn) == nil && ctx.Err() == nil {
			return h.helper, nil
		}
		_ = h.conn.Close()
	}
	return s.start(setting)
}

func (s *standby) take() (h waitingHelper, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ok = len(s.waiting) > 0; ok {
		h, s.waiting = s.waiting[0], s.waiting[1:]
	}
	return h, ok
}
