package scope

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestOnlyADesktopsProcessesMove(t *testing.T) {
	for cgroups, want := range map[string]bool{
		"0::/user.slice/user-1000.slice/user@1000.service/app.slice/app-org.gnome.Terminal.slice/vte-spawn-1.scope\n": true,
		"2:cpu:/\n1:name=systemd:/user.slice/user-5.slice/user@5.service/app-konsole@1.service\n":                     true,
		"0::/user.slice/user-1000.slice/session-3.scope\n":                                                            false,
		"0::/system.slice/runner.service\n":                                                                           false,
		"0::/\n":                                                                                                      false,
		"":                                                                                                            false,
	} {
		expect.Equal(t, isUnderUserManager(cgroups), want)
	}
}
