package mcp

import (
	"fmt"
	"slices"
	"sync"

	"github.com/sandbox/sandbox/internal/ui"
)

// maxWarnings is the most that one reply carries.
const maxWarnings = 20

// reporter is the boot.Reporter of a server. It writes to the user's log, and
// keeps warnings for the next reply, since a start belongs to no one call.
type reporter struct {
	log *ui.UI

	mu       sync.Mutex
	warnings []string
	tasks    []*string
}

func (r *reporter) Warnf(format string, args ...any) {
	r.log.Warnf(format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if warning := fmt.Sprintf(format, args...); len(r.warnings) < maxWarnings && !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

func (r *reporter) Notef(format string, args ...any) { r.log.Notef(format, args...) }

func (r *reporter) Task(title string, _ int64) (advance func(int64), finish func()) {
	r.log.Notef("%s", title)
	return func(int64) {}, r.Spin(title)
}

func (r *reporter) Spin(title string) (finish func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tasks = append(r.tasks, &title)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.tasks = slices.DeleteFunc(r.tasks, func(task *string) bool { return task == &title })
	}
}

// doing returns the latest task that is under way, or "".
func (r *reporter) doing() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.tasks) == 0 {
		return ""
	}
	return ui.Clean(*r.tasks[len(r.tasks)-1])
}

func (r *reporter) take() (warnings []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	warnings, r.warnings = r.warnings, nil
	return warnings
}
