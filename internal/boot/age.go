package boot

import (
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
)

// warnOfOldImage tells of an old profile in the cache, if r is about to use it: for its browsers or, with isTaken, as its system.
func (h Host) warnOfOldImage(r state.Record, isTaken bool) {
	image := r.ImageSpec()
	if r.Browser != nil {
		image.Base = spec.Desktop
	} else if !isTaken || !image.IsProfile() {
		return
	}
	if err := images.CheckAge(h.Cache, image.Base); err != nil {
		h.Report.Warnf("%v; %s", err, hint.Of(err))
	}
}
