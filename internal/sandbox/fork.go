package sandbox

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
)

// Fork makes running copies of the sandbox as it is now, without its snapshots.
// They need nothing of it afterwards.
func (s *Sandbox) Fork(ctx context.Context, names []string) error {
	return s.fork(ctx, names, func(r state.Record) state.Record { return r })
}

// fork is Fork with a change to each copy's record.
func (s *Sandbox) fork(ctx context.Context, names []string, change func(state.Record) state.Record) error {
	var forks []*Sandbox
	for i, name := range names {
		dir, err := s.m.Home.Dir(name)
		if err != nil {
			return err
		}
		if dir == s.dir || slices.Contains(names[:i], name) {
			return usagef("the names must all differ")
		}
		forks = append(forks, s.m.at(dir))
	}
	err := s.withRecord(ctx, func(r state.Record, lock state.Lock) error {
		for _, fork := range forks {
			if err := fork.checkFree(); err != nil {
				return err
			}
		}
		defer s.m.Report.Spin("Forking " + r.Name)()
		defer s.dir.Draft().Delete()
		if err := s.saveDraft(ctx, lock); err != nil {
			return err
		}
		var starts errgroup.Group
		var copies sync.WaitGroup
		starts.SetLimit(max(4, runtime.NumCPU()))
		for i, fork := range forks {
			isLast := i == len(forks)-1
			if isLast {
				copies.Wait()
			}
			copies.Add(1)
			starts.Go(func() error {
				copied := sync.OnceFunc(copies.Done)
				defer copied()
				return fork.startFilled(ctx, change(r.CopyNamed(fork.Name())), func(staging state.Dir) error {
					defer copied()
					return staging.FillFromDraft(s.dir, isLast)
				})
			})
		}
		return starts.Wait()
	})
	for _, fork := range forks {
		if err == nil {
			err = fork.awaitBoot(ctx, UpOptions{asIs: true})
		}
	}
	return err
}

func (s *Sandbox) checkFree() error {
	if s.dir.Exists() {
		err := errcode.Exists.Wrap(fmt.Errorf("there is already a sandbox named %q", s.Name()))
		return hint.With(err, "choose another name, or first run `sandbox rm %s`", s.Name())
	}
	return nil
}

// startFilled creates the sandbox r with the files that fill makes, and starts it.
func (s *Sandbox) startFilled(ctx context.Context, r state.Record, fill func(staging state.Dir) error) error {
	lock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := s.checkFree(); err != nil {
		return err
	}
	err = s.dir.Create(r, func(staging state.Dir, r state.Record) (state.Record, error) { return r, fill(staging) })
	if err == nil {
		_, err = s.up(ctx, UpOptions{asIs: true}, lock)
	}
	return err
}
