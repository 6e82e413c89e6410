package boot

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
)

// GrowDisk gives the disk of the stopped sandbox in d the size that the plan asks for. A resize
// that is cut off ruins a filesystem, so it is done on a copy, which one rename then commits.
func (p *Plan) GrowDisk(ctx context.Context, d state.Dir) error {
	size, live, draft := p.Record.Settings.Disk, d.Live(), d.Draft()
	defer p.host.Report.Spin(fmt.Sprintf("Growing the disk to %v", size))()
	defer draft.Delete()
	err := live.DropRAM() // which would fit only the old disk
	if err == nil {
		err = draft.Copy(live)
	}
	if err == nil {
		err = p.host.library(p.Record.VMM).GrowDisk(ctx, draft.Disk(), size)
	}
	if err == nil {
		err = durable.Sync(draft.Disk())
	}
	if err != nil {
		return hint.With(fmt.Errorf("grow the disk, which stays as it was: %w", err), "%s", cmp.Or(hint.Of(err), "start the sandbox without --disk"))
	}
	return durable.Rename(draft.Disk(), live.Disk())
}
