package sandbox

import (
	"cmp"
	"context"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
)

// findSource reads NAME[:SNAPSHOT]. The sandbox is nil if from is "".
func (m *Manager) findSource(from string) (_ *Sandbox, tag string, _ error) {
	name, tag, hasTag := strings.Cut(from, ":")
	switch {
	case from == "":
		return nil, "", nil
	case name == "" || hasTag && tag == "":
		return nil, "", hint.With(usagef("--from %q names no sandbox or no snapshot", from), "write it as NAME or NAME:SNAPSHOT")
	}
	source, err := m.Find(name)
	return source, tag, err
}

// createFrom makes the throwaway s a copy of source, or of its snapshot if tag is set, and starts it.
// It keeps the source's processes, unless opts asks for what takes a boot.
func (s *Sandbox) createFrom(ctx context.Context, source *Sandbox, tag string, opts UpOptions, lock state.Lock) (err error) {
	if err := source.withDraft(ctx, tag, func(r state.Record) error {
		r = r.CopyNamed(s.Name())
		r.Throwaway, r.Flags.Idle = true, 0
		return s.dir.Create(r, func(staging state.Dir, r state.Record) (state.Record, error) {
			return r, staging.FillFromDraft(source.dir, true)
		})
	}); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_, _ = s.dir.Delete()
		}
	}()
	// A system that the project has outgrown is only warned of, unless a flag asks for another.
	opts.asIs = cmp.Or(opts.Flags.Image, opts.Flags.Profile) == "" && opts.Flags.Disk == 0
	old, want, err := s.wanted(ctx, opts)
	if err != nil {
		return err
	}
	reasons, err := s.rebootReasons(ctx, old, want, opts)
	if err != nil {
		return err
	}
	if len(reasons) == 0 && !opts.Cold && s.dir.Live().HasRAM() {
		if resumed, err := s.resume(ctx, &want, lock); resumed || err != nil {
			return err
		}
	}
	if err := s.dir.Live().DropRAM(); err != nil {
		return err
	}
	return s.boot(ctx, old, want, opts, false, lock)
}

// withDraft calls use while the sandbox's draft is a copy of its snapshot tag, or of itself if tag is "".
func (s *Sandbox) withDraft(ctx context.Context, tag string, use func(state.Record) error) error {
	return s.withRecord(ctx, func(r state.Record, lock state.Lock) (err error) {
		defer s.m.Report.Spin("Copying " + r.Name)()
		defer s.dir.Draft().Delete()
		if tag == "" {
			err = s.saveDraft(ctx, lock)
		} else {
			err = s.draftFromSnapshot(tag)
		}
		if err != nil {
			return err
		}
		return use(r)
	})
}
