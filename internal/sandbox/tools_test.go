package sandbox

import (
	"os"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
)

func TestAUsersToolIsLeftOutIfAGuestCouldChooseWhatItRuns(t *testing.T) {
	home := expect.Files{
		"app/x": "", "app/out": "-> ../safe", "safe/x": "", "live/x": "", "seen/x": "", "to-app": "-> app/later", "through-app": "-> app/out",
	}.Write(t, t.TempDir())
	t.Setenv("HOME", home)
	t.Setenv("SANDBOX_HOME", home+"/state")
	t.Setenv("SANDBOX_CONFIG", home+"/config")
	mounts := []spec.Mount{{Host: home + "/live", Guest: "/live", Access: spec.ReadWrite}, {Host: home + "/seen", Guest: "/seen", Access: spec.ReadOnly}}
	leftOut := func(r state.Record, keys string) bool {
		t.Helper()
		expect.Files{"config/" + config.UserFileName: "[tools.x]\n" + strings.ReplaceAll(keys, "@", home)}.Write(t, home)
		specs, warnings, err := (&Manager{Caller: Caller{Env: config.ProcessEnv()}, Home: state.Home(home + "/state")}).allTools(r, mounts)
		expect.OK(t, err)
		expect.Equal(t, len(specs)+len(warnings), 1)
		return len(specs) == 0
	}
	app := state.Record{Project: home + "/app"}
	for keys, want := range map[string]bool{
		`command = ["sh", "~/safe/x", "~/seen/x", "@/apple", "later"]`: false,
		`url = "https://api.test/app"`:                                 false,

		`command = ["~/app/x"]`:                                 true,
		`command = ["sh", "${SANDBOX_PROJECT}/x"]`:              true,
		`command = ["sh", "~/app/later"]`:                       true,
		`command = ["sh", "~/live/later"]`:                      true,
		`command = ["sh", "~/to-app"]`:                          true,
		`command = ["sh", "~/through-app/x"]`:                   true,
		`command = ["node", "--require=@/app/later"]`:           true,
		`command = ["sh", "-c", "cd ~/app && make"]`:            true,
		"command = ['make']\ndir = '~/app'":                     true,
		"command = ['python3']\nenv.PYTHONPATH = '/lib:@/live'": true,
	} {
		if leftOut(app, keys) != want {
			t.Errorf("%s: left out is not %v", keys, want)
		}
	}
	expect.Equal(t, leftOut(state.Record{}, `command = ["${SANDBOX_PROJECT}/scripts/x"]`), true)

	t.Setenv("PATH", home+"/app/bin:"+os.Getenv("PATH"))
	expect.Equal(t, leftOut(app, `command = ["sh"]`), false)
	t.Setenv("PATH", home+"/live/bin:"+os.Getenv("PATH"))
	expect.Equal(t, leftOut(app, `command = ["sh"]`), true)
}

func TestTrustCoversAToolsUseOfTheProjectButNotOfALiveFolder(t *testing.T) {
	home := t.TempDir()
	r := state.Record{Name: "app", Project: home + "/app", Tools: []spec.Tool{
		{Name: "x", Source: config.FileName, Dir: home, Command: []string{"sh", home + "/live/x", "${SANDBOX_PROJECT}/data"}},
	}}
	r.Mounts = []spec.Mount{{Host: home + "/app/data", Access: spec.ReadWrite}}
	expect.OK(t, new(Manager).checkExposure(r))
	r.Mounts = []spec.Mount{{Host: home + "/live", Access: spec.WithGit}}
	expect.Error(t, new(Manager).checkExposure(r), "app could then change "+home+"/live/x")
}
