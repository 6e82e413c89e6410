package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
)

func (d dir) imageDescription() string {
	image, _ := store.Load(d.image())
	return image.Description
}

// imageSpec is the image that r's settings ask for.
func (r record) imageSpec() images.Spec {
	return images.Spec{Base: cmp.Or(r.Settings.Image, r.Settings.Profile), Additions: r.Additions}
}

// driveChanges says how the drives of the sandbox in d differ from what want
// asks for. Another image would discard files, so only a reset may bring one.
func (m *Manager) driveChanges(ctx context.Context, d dir, want record, opts UpOptions) ([]string, error) {
	have, err := d.live().drives()
	if err != nil || opts.swap != nil {
		return []string{"its old system"}, err
	}
	if declared := want.imageSpec(); declared.Name() != have.Image.Name() {
		reset := "sandbox reset " + want.Name
		if opts.Flags.Image != "" {
			reset += " --image " + declared.Base
		} else if opts.Flags.Profile != "" {
			reset += " --profile " + declared.Base
		}
		err := fmt.Errorf("%s has the image %v, not %v", want.Name, have.Image, declared)
		cure := fmt.Sprintf("`%s` swaps the system, and keeps /home, /workspace and /memory", reset)
		if !opts.asIs {
			return nil, hint.With(err, "%s", cure)
		}
		m.Report.Warnf("%v; %s", err, cure)
	}
	return m.readOnlyChanges(ctx, d, have.ReadOnly, want, opts.Restart), nil
}

// gatherDrives pins the drives that s is to boot with, and leaves those in use alone.
func (m *Manager) gatherDrives(ctx context.Context, s *start, d dir, library *images.Library, swap *systemSwap) (err error) {
	if s.Drives, err = d.live().drives(); err != nil {
		return err
	}
	// These come first, since a mistake in them is quick to find.
	if s.Drives.ReadOnly, err = m.pinReadOnly(ctx, d, library, s.Drives.ReadOnly, s.Record); err != nil {
		return err
	}
	s.Drives.Kept = slices.DeleteFunc(s.Drives.Kept, func(kept keptSystem) bool { return !exists(m.undoStore().Folder(kept.Entry)) })
	if swap != nil {
		s.Drives = s.Drives.swapped(*swap)
	}
	isNew, declared := s.isNew, s.Record.imageSpec()
	if !isNew && (swap == nil || swap.backTo != nil) {
		return nil
	}
	image, err := library.Image(ctx, declared, m.Store.Ensure)
	if err != nil && !isNew && ctx.Err() == nil && declared.Name() == s.Drives.Image.Name() {
		m.Report.Warnf("the image stays as it is, since it cannot be had anew: %v", err)
		image, err = store.Load(d.image())
	}
	if err != nil {
		return err
	}
	if s.Drives.Image, s.Record.Image = declared, image.Description; isNew {
		_, err = image.Pin(d.file(firstImagePin), m.copies())
		return err
	}
	s.Drives.ImagePin, err = m.pinDrive(image, d)
	return err
}
