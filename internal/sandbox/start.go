package sandbox

import (
	"context"
	"os"

	"github.com/sandbox/sandbox/internal/ext4"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/wire"
)

// start is a launch that has all its files.
type start struct {
	launch
	template string // the name of the artifact that it restores, if any
	// isNew marks a first start. Its disk is a template's, which was still mounted.
	isNew bool
	// noTemplate is why a template could not be made.
	noTemplate error
	hold       *os.File // on the cache
}

func (s *start) close() {
	if s != nil {
		_ = s.hold.Close()
	}
}

// prepare puts all that r boots from into d, pulling what is missing.
func (m *Manager) prepare(ctx context.Context, r record, d dir, opts UpOptions) (_ *start, err error) {
	s := &start{launch: launch{Record: r, Cold: opts.Cold}}
	if s.Timeout, err = bootTimeout(); err != nil {
		return nil, err
	}
	if s.Record.VMM, err = m.chooseDriver(r.Settings.Driver); err != nil {
		return nil, err
	}
	if s.hold, err = m.Store.Hold(ctx); err != nil {
		return nil, err
	}
	if err := m.gather(ctx, s, d, opts); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (m *Manager) gather(ctx context.Context, s *start, d dir, opts UpOptions) (err error) {
	library := m.library(s.Record.VMM)
	// The paths are relative to the sandbox, which may yet be renamed.
	pin := func(ctx context.Context, recipe store.Recipe) (store.Artifact, error) {
		return store.Artifact{Dir: recipe.Name}, m.pin(ctx, recipe, d.file(recipe.Name))
	}
	if s.VMM, err = findVMM(ctx, s.Record.VMM, library, pin); err != nil {
		return err
	}
	kernel := library.Kernel()
	if own := s.Record.Settings.Kernel; own != "" {
		if kernel, err = images.OwnKernel(own); err != nil {
			return err
		}
	}
	if err = m.pin(ctx, kernel, d.file(images.Kernel)); err != nil {
		return err
	}
	s.isNew = s.Record.Image == ""
	if err := m.gatherDrives(ctx, s, d, library, opts.swap); err != nil {
		return err
	}
	// An older sandbox may have it on its disk.
	if s.isNew && s.Record.Settings.Init == Systemd && !images.HasSystemd(d.file(firstImagePin)) {
		return wire.ErrNoSystemd
	}
	if s.Drives.Image.Base == images.Desktop {
		if err := m.pin(ctx, library.NoVNC(), d.file(images.NoVNC)); err != nil {
			return err
		}
	}
	s.Extra = len(s.Drives.files(d)) - 1
	var blank, warm *store.Artifact
	if s.isNew {
		disk, err := m.Store.Ensure(ctx, library.BlankDisk(s.Record.Settings.Disk))
		if err != nil {
			return err
		}
		blank = &disk
	}
	m.Watch.Lap("find the images")
	if err := m.prepareBrowser(ctx, s.Record, opts.Cold); err != nil {
		return err
	}

	if !opts.Cold && !m.templatesFail(s.launch) {
		// Without a template it only starts more slowly, or fails with a better message.
		template, err := m.template(ctx, s.launch, d, blank)
		if s.noTemplate = err; err == nil {
			s.template, s.Restore = template.Name, checkpoint(template.Dir).ram()
			if blank != nil {
				warm = &template
			}
		}
		m.Watch.Lap("find the template")
	}
	if blank == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := os.Mkdir(string(d.live()), 0o700); err != nil {
		return err
	}
	if warm != nil && images.WriteDisk(*warm, d.disk()) == nil {
		return nil
	}
	// Another command may just have replaced the template.
	s.template, s.Restore = "", ""
	_ = os.Remove(d.disk())
	return images.WriteDisk(*blank, d.disk())
}

// pin keeps the cache's artifact at path. If the cache has been cleared, the
// one that is there will do.
func (m *Manager) pin(ctx context.Context, recipe store.Recipe, path string) error {
	pinned, err := store.Load(path)
	if err == nil && pinned.Recipe == recipe.Revision {
		if cached, err := m.Store.Current(recipe.Name); err != nil || cached.Digest == pinned.Digest {
			return nil
		}
	}
	a, err := m.Store.Ensure(ctx, recipe)
	if err == nil {
		_, err = a.Pin(path, m.copies())
	}
	return err
}

// start launches s. If its template fails where a boot succeeds, the template
// is to blame, and the next start makes another.
func (m *Manager) start(ctx context.Context, s *start, lock nameLock) (*supervisorProcess, error) {
	if !s.isNew {
		m.warnOfCrash(ctx, s.Record.Name)
	}
	cold := s.launch
	if s.template != "" {
		s.Timeout /= 4
		if supervisor, err := m.launch(ctx, s.launch, lock); err == nil || ctx.Err() != nil {
			return supervisor, err
		}
		cold.Restore = ""
	}
	supervisor, err := m.launch(ctx, cold, lock)
	if err == nil && s.template != "" {
		m.dropTemplates(s.launch)
	}
	if err == nil && s.noTemplate != nil {
		m.giveUpTemplates(s.launch, s.noTemplate)
	}
	return supervisor, err
}

func (m *Manager) warnOfCrash(ctx context.Context, name string) {
	d := m.dir(name)
	// A supervisor that is on its way out may yet leave the disk clean.
	if d.waitGone(ctx) != nil {
		return
	}
	if disk, _ := ext4.Inspect(d.disk()); disk.Crashed {
		m.Report.Warnf("%s crashed or lost power when it last ran; what it was writing in its last second may be lost or cut short", name)
	}
}
