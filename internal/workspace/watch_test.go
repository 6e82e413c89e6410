package workspace

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/inotify"
)

// watched is a pair whose rounds the test runs itself. The kernel queues an event before the change
// returns, so no test waits for one.
type watched struct {
	*pair
	watch *Watch
}

func watchPair(p *pair) watched {
	p.t.Helper()
	w := watched{p, NewWatch()}
	events := w.watch.events
	p.t.Cleanup(func() { _ = events.Close() })
	w.sends("")
	return w
}

func (w watched) round() (Synced, error) {
	w.watch.takeEvents()
	w.watch.schedule.begin()
	w.watch.rulesChanged = false
	return w.SyncWatched(w.t.Context(), w.watch)
}

func (w watched) isDue() bool {
	w.watch.takeEvents()
	return w.watch.schedule.due() != never
}

// sends wants a round to be due after script, and runs it.
func (w watched) sends(script string) Synced {
	w.t.Helper()
	if w.host.sh(script); !w.isDue() {
		w.t.Fatalf("no round is due after %q", script)
	}
	synced, err := w.round()
	check(w.t, err)
	return synced
}

func (w watched) ignores(script string) {
	w.t.Helper()
	if w.host.sh(script); w.isDue() {
		w.t.Fatalf("a round is due after %q", script)
	}
}

func (w watched) watches(want string) {
	w.t.Helper()
	var paths []string
	for _, f := range w.watch.folders {
		if f.kind == projectFolder {
			paths = append(paths, "/"+f.path)
		}
	}
	slices.Sort(paths)
	expect.Equal(w.t, strings.Join(paths, " "), want)
}

func TestAWatchFollowsFilesAndFolders(t *testing.T) {
	w := watchPair(newRepoPair(t, "echo 1 >a"))
	for _, script := range []string{
		"echo 2 >a", "echo 3 >tmp; mv tmp a", "chmod +x a", "mkdir -p new/deep", "echo 1 >new/deep/f", "mv new moved",
		"echo 2 >moved/deep/f", "ln -s a link", "mv moved ..", "rm link",
	} {
		w.sends(script)
		w.agree()
		w.ignores("cat a; ls -R")
	}
	w.ignores("echo 3 >../moved/deep/f")
	w.watches("/")
}

func TestAWatchLeavesOutWhatASyncDoes(t *testing.T) {
	p := newPair(t)
	p.Hide = []string{"private/", "*.db"}
	p.host.sh("git init -q; printf 'node_modules/\n*.log\n' >.gitignore; mkdir -p node_modules/x private src; touch a.log a.db node_modules/x/f")
	p.sync()
	w := watchPair(p)
	w.watches("/ /src/")
	w.ignores("echo 1 | tee a.log a.db node_modules/x/f private/f .git/FETCH_HEAD; mkdir .sandbox-incoming; rmdir .sandbox-incoming")

	w.sends("echo src/ >>.git/info/exclude")
	w.watches("/")
	w.Include = []string{"node_modules/x/"}
	w.sends("touch sandbox.toml")
	w.sends("echo 2 >node_modules/x/f")
	w.guest.wants("cat node_modules/x/f", "2")
}

func TestAWatchSeesTheRulesOfALargerWorkTree(t *testing.T) {
	p := newPair(t)
	p.host.sh("git init -q; mkdir -p apps/web; touch apps/web/a apps/web/b")
	p.Dir += "/apps/web"
	p.sync()
	w := watchPair(p)
	w.ignores("touch README apps/README")
	w.sends("echo b >apps/.gitignore")
	w.guest.holds("a")
}

func TestAWatchFollowsCommitsAndWaitsForGit(t *testing.T) {
	w := watchPair(newRepoPair(t, "echo 1 >a"))
	w.sends("git switch -qc topic/one; echo 2 >a; git commit -qam second")
	w.guest.wants("git branch --show-current; git status --short; cat a", "topic/one|2")
	w.sends("git branch topic/two")
	w.guest.wants("git branch --list topic/two", "  topic/two")

	for _, busy := range []string{"touch .git/index.lock", "mkdir .git/rebase-merge"} {
		w.host.sh(busy + "; echo half >a")
		_, err := w.round()
		expect.Is(t, err, ErrUnsettled)
		w.guest.wants("cat a", "2")
		w.sends("rm -rf .git/index.lock .git/rebase-merge; echo 2 >a")
	}
	w.sends("touch -d '1 hour ago' .git/index.lock; echo 3 >a")
	w.agree()
}

func TestARoundGivesWayToACheckoutThatBeginsDuringIt(t *testing.T) {
	w := watchPair(newRepoPair(t, "echo 1 >a"))
	w.host.sh("echo 2 >a; git commit -qam second")
	w.wrap = func(conn net.Conn) net.Conn {
		w.wrap = nil
		w.host.sh("git switch -qc other; echo 3 >a; git commit -qam third")
		return conn
	}
	_, err := w.round()
	expect.Is(t, err, ErrUnsettled)
	w.guest.wants("cat a", "1")
	w.sends("")
	w.guest.wants("git status --short; cat a", "3")
}

func TestLostEventsBringARound(t *testing.T) {
	w := watchPair(newRepoPair(t, "touch a"))
	w.watch.note(inotify.Event{Dir: -1, Mask: unix.IN_Q_OVERFLOW}, time.Now())
	expect.Equal(t, w.isDue(), true)
}

func TestTheFirstCopyIsLeftToACommand(t *testing.T) {
	w := watched{newPair(t), NewWatch()}
	defer w.watch.events.Close()
	_, err := w.round()
	expect.Is(t, err, ErrNoCopy)
	expect.Equal(t, w.calls, 0)
}

func TestTheNextCommandReportsWhatARoundHasFound(t *testing.T) {
	w := watchPair(newRepoPair(t, "echo 1 >a"))
	w.guest.sh("echo 2 >a")
	w.applies("modified a")
	w.watch.unwatchable = unix.ENOSPC
	w.sends("git checkout -q a; printf ghp_%036d 7 >token")
	w.sends("touch b")

	synced := expect.Must(w.Sync(t.Context()))
	expect.Equal(t, synced.Discarded, []string{"a"})
	expect.Equal(t, without(synced.Hidden, synced.Before.Hidden), []Hidden{{Path: "token", Reason: Credentials}})
	expect.Contains(t, strings.Join(synced.Warnings, "\n"), "max_user_watches")
	again := w.sync()
	expect.Equal(t, len(again.Discarded)+len(without(again.Hidden, again.Before.Hidden)), 0)
}

func TestAReplacedFileKeepsItsInodeUnlessOthersWouldSeeThat(t *testing.T) {
	p := newRepoPair(t, "echo old | tee alone linked open")
	p.KeepsInodes = true
	before := p.guest.sh("ln linked ../other; stat -c %i alone")
	open := expect.Must(os.Open(p.guest.dir + "/open"))
	defer open.Close()
	p.host.sh("echo longer | tee alone linked open; chmod +x alone")
	p.sync()
	p.agree()
	p.isClean()
	p.guest.wants("stat -c %i alone; cat ../other; ls -A", before+"|old|.git|alone|linked|open")
	data := make([]byte, 16)
	expect.Equal(t, string(data[:expect.Must(open.Read(data))]), "old\n")
}

func TestARunningWatchSendsEachEdit(t *testing.T) {
	for _, isPolled := range []bool{false, true} {
		p, watch := newRepoPair(t, "echo 1 >a"), NewWatch()
		if isPolled {
			check(t, watch.events.Close())
			watch.events, watch.unwatchable = nil, unix.EMFILE
		}
		var opening sync.Mutex
		open := p.Guest
		p.Guest = func(ctx context.Context) (net.Conn, error) {
			opening.Lock()
			defer opening.Unlock()
			return open(ctx)
		}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		sent := make(chan int, 100)
		running.Go(func() {
			watch.Run(ctx, func(ctx context.Context) (Synced, error) {
				synced, err := p.SyncWatched(ctx, watch)
				sent <- synced.Sent
				return synced, err
			})
		})
		<-sent
		p.host.sh("echo 2 >../a; mv ../a a")
		for files := 0; files == 0; {
			files = <-sent
		}
		stop()
		running.Wait()
		p.agree()
	}
}

func TestWhenARoundIsDue(t *testing.T) {
	start := time.Unix(1000, 0)
	at := func(ms int) time.Time { return start.Add(time.Duration(ms) * time.Millisecond) }
	failure := errors.New("it failed")
	for name, c := range map[string]struct {
		events func(*schedule)
		want   time.Time
	}{
		"nothing":  {func(*schedule) {}, never},
		"a save":   {func(s *schedule) { s.noteChange(at(0)); s.noteChange(at(3)) }, at(3).Add(quietTime)},
		"no pause": {func(s *schedule) { s.noteChange(at(0)); s.noteChange(at(999)) }, start.Add(maxDelay)},
		"a file that is being written": {
			func(s *schedule) { s.noteChange(at(0)); s.noteWrite("a", at(0)); s.noteWrite("a", at(100)) }, start.Add(writeTime),
		},
		"a log": {func(s *schedule) { s.noteWrite("log", at(-5000)); s.begin(); s.noteWrite("log", at(0)) }, start.Add(maxDelay)},
		"a save beside a log": {
			func(s *schedule) {
				s.noteWrite("log", at(-5000))
				s.begin()
				s.noteChange(at(0))
				s.noteWrite("log", at(4))
			}, start.Add(quietTime),
		},
		"git": {func(s *schedule) { s.noteChange(at(0)); s.lastRules = at(5000) }, at(5000).Add(rulesQuietTime)},
		"a round that found nothing": {
			func(s *schedule) { s.noteRound(at(-100), at(0), Synced{}, nil); s.noteChange(at(0)) }, at(300),
		},
		"a command after a good round": {func(s *schedule) { s.noteRound(at(0), at(0), Synced{}, nil); s.noteCommand(at(7)) }, never},
		"a file that is open in the guest": {
			func(s *schedule) { s.noteRound(at(0), at(0), Synced{Report: Report{Open: []string{"a"}}}, nil) }, at(1000),
		},
		"a command during a failure": {func(s *schedule) { s.noteCommand(at(0)); s.noteRound(at(0), at(7), Synced{}, failure) }, at(7)},
		"a command after a failure":  {func(s *schedule) { s.noteRound(at(0), at(0), Synced{}, failure); s.noteCommand(at(7)) }, at(7)},
		"a failure that lasts": {func(s *schedule) {
			for range maxRetries + 1 {
				s.begin()
				s.noteRound(at(0), at(0), Synced{}, failure)
			}
		}, never},
	} {
		var s schedule
		if c.events(&s); !s.due().Equal(c.want) {
			t.Errorf("%s: due after %v, want %v", name, s.due().Sub(start), c.want.Sub(start))
		}
	}
}

// unclosable is like a multiplexed stream whose guest does not hang up.
type unclosable struct{ net.Conn }

func (unclosable) Close() error { return nil }

func TestAGuestCannotHoldARoundThatHasEnded(t *testing.T) {
	w := watchPair(newRepoPair(t, "touch a"))
	ours, theirs := net.Pipe()
	defer theirs.Close()
	ctx, end := context.WithCancel(t.Context())
	w.Guest = func(context.Context) (net.Conn, error) { return unclosable{ours}, nil }
	go func() {
		// The request comes first, and then the list of paths.
		for range 2 {
			_, _ = theirs.Read(make([]byte, 4096))
		}
		end()
	}()
	w.host.sh("echo 1 >a")
	_, err := w.SyncWatched(ctx, w.watch)
	expect.Equal(t, err != nil && ctx.Err() != nil, true)
}
