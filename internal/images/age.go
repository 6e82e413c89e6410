package images

import (
	"fmt"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/store"
)

const (
	day = 24 * time.Hour
	// maxAge is how long a profile goes without an update before its user is told.
	maxAge = 30 * day
)

// CheckAge fails, with a hint, if the cache's kernel or profile has gone long without an update.
func CheckAge(cache store.Store, profile string) error {
	age := max(cache.Age(Kernel), cache.Age(Headless))
	if profile == Desktop {
		age = max(age, cache.Age(desktopProgramsName))
	}
	if age < maxAge {
		return nil
	}
	err := fmt.Errorf("the %s image has had no security updates for %d days", profile, age/day)
	return hint.With(err, "run `sandbox image pull --update %s`", profile)
}
