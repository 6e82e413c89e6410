package e2b

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/sandbox/sandbox/internal/spec"
)

// grants identifies what the operator lets sandboxes reach.
func (s *server) grants() string {
	data, _ := json.Marshal(s.settings.Network)
	return fmt.Sprintf("%.8x", sha256.Sum256(data))
}

// takeOver gives a sandbox of an earlier server this one's grants, so that no client keeps what the operator has withdrawn.
func (s *server) takeOver(r *rental, now record) error {
	if now.Grants == s.grants() {
		s.schedule(r, now)
		return nil
	}
	network := spec.Settings{Network: now.Narrowed}.Over(s.Up.Flags).Network
	if err := s.sandboxOf(r).ReplaceGrants(s.life, network); err != nil {
		return fmt.Errorf("give %s this server's settings, or remove it with `sandbox rm -f`: %w", r.name(), err)
	}
	return s.update(r, func(now *record) { now.Grants = s.grants() })
}
