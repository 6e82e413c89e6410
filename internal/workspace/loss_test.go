package workspace

import (
	"context"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

func TestWhatApplyRecordsIsOnTheGuestsDisk(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a; echo 1 >b")
	flushed := func(want int32) {
		t.Helper()
		if got := p.flushes.Swap(0); got != want {
			t.Errorf("%d flushes, want %d", got, want)
		}
	}
	p.Volatile = true
	p.flushes.Store(0)
	p.guest.sh("echo 2 >a")
	p.applies("modified a")
	flushed(0)

	p.Volatile = false
	p.guest.sh("echo 3 >a; rm b")
	_, err := p.Diff(t.Context(), nil, func(Patch) error { return nil })
	check(t, err)
	flushed(0)
	p.applies("deleted b", "b")
	flushed(1)
	p.applies("modified a")
	flushed(2) // it may have changed again after the survey
}

func TestWhatApplyLeavesIsStillWork(t *testing.T) {
	for script, outcome := range map[string]string{"echo 2 >a; git stash -q": "", "mkdir d; echo x >d/HEAD": "refused d/HEAD"} {
		p := newRepoPair(t, "echo 1 >a")
		p.guest.sh(script)
		done := p.applies(outcome)
		work, err := p.Unapplied(t.Context())
		if check(t, err); work.IsEmpty() || done.Stashed != (outcome == "") {
			t.Errorf("after %s, apply says %+v and leaves %+v", script, done, work)
		}
	}
}

func TestNoBranchIsOverlookedAmongMany(t *testing.T) {
	p := newRepoPair(t, "echo 1 >a")
	p.guest.sh(`for i in $(seq 101); do printf 'commit refs/heads/b%s\ncommitter A <a@example.com> %s +0000\ndata 0\nfrom refs/heads/main\n' $i $i; done | git fast-import --quiet`)
	done, err := p.Apply(t.Context(), nil)
	expect.Error(t, err, "leaves 1 in box")
	expect.Equal(t, len(done.Branches), 100)
	expect.Equal(t, len(expect.Must(p.Unapplied(t.Context())).Tips), 1)
	p.applies("branch sandbox/box-b99 in .")
	p.isClean()
}

func TestCommitsAreWorkEvenIfTheHostsPositionCannotBeRead(t *testing.T) {
	for _, text := range []string{"", `{"version":2}`} {
		p := newRepoPair(t, "echo 1 >a")
		p.guest.sh("git commit -q --allow-empty -m mine; echo '" + text + "' >.git/" + protocol.HostRefsFile)
		p.applies("branch sandbox/box in .")
	}
}

func TestWhatWasFollowedOutlivesAFailure(t *testing.T) {
	for cause, script := range map[string]string{
		"no space left":   "ln -s /dev/full followed.json.new",
		"a newer sandbox": `echo '{"version":2}' >followed.json`,
	} {
		p := newRepoPair(t, "echo 1 >a")
		const look = "test -f followed.json; cat followed.json"
		own := side{t, p.guest.dir + "/.git/sandbox"}
		before := own.sh(script + "; " + look)
		p.host.sh("git commit -q --allow-empty -m more")
		expect.Contains(t, strings.Join(expect.Must(p.Sync(t.Context())).Warnings, "\n"), cause)
		own.wants(look, before)
	}
}

func TestAWaitForAnotherApplyCanBeInterrupted(t *testing.T) {
	project := expect.Must(filetree.Open(t.TempDir()))
	defer project.Close()
	other := expect.Must(os.Open(project.Root().Name()))
	defer other.Close()
	expect.OK(t, unix.Flock(int(other.Fd()), unix.LOCK_EX))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := filetree.OpenStaging(ctx, project)
	expect.Is(t, err, context.Canceled)
}
