package workspace

import (
	"context"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/guest/workcopy"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/unixsock"
)

// pair is a project and a guest's copy of it, with both halves in this process.
type pair struct {
	*Workspace
	t           *testing.T
	host, guest side
	entries     undo.Store
	calls       int
	flushes     atomic.Int32
	// wrap, if set, comes between the host and the next calls.
	wrap    func(net.Conn) net.Conn
	helpers sync.WaitGroup
}

// side is a directory in which to act as a user would.
type side struct {
	t   *testing.T
	dir string
}

func newPair(t *testing.T) *pair {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	for _, name := range []string{"GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL"} {
		t.Setenv(name, "")
		check(t, os.Unsetenv(name))
	}
	t.Setenv("HOME", dir+"/home")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	p := &pair{t: t, host: side{t, dir + "/project"}, guest: side{t, dir + "/guest"}}
	side{t, dir}.sh("mkdir home project guest; git config --global user.name Ada; git config --global user.email ada@example.com;" +
		"git config --global init.defaultBranch main; git config --global protocol.file.allow always")
	p.Workspace = &Workspace{Project: Project{Dir: p.host.dir, Getenv: os.Getenv, KeptOut: dir + "/kept-out"}, State: dir + "/state", Lock: dir + "/lock", Name: "box"}
	p.entries = undo.Store{Dir: dir + "/undo"}
	p.BeginUndo = func(kind undo.Kind, summary string) (*undo.Held, error) {
		return p.entries.Begin(undo.Record{Kind: kind, Summary: summary})
	}
	p.Guest = func(context.Context) (net.Conn, error) {
		p.calls++
		ours, theirs, err := unixsock.Pair()
		if err != nil {
			return nil, err
		}
		defer theirs.Close()
		conn, err := net.FileConn(theirs)
		p.helpers.Go(func() {
			defer conn.Close()
			workcopy.Services(p.guest.dir, dir+"/cache", func(int) error { p.flushes.Add(1); return nil }).AnswerLast(conn)
		})
		if p.wrap != nil {
			ours = p.wrap(ours)
		}
		return ours, err
	}
	t.Cleanup(p.helpers.Wait)
	return p
}

// newRepoPair begins with a commit of what script makes, and a sync.
func newRepoPair(t *testing.T, script string) *pair {
	t.Helper()
	p := newPair(t)
	p.host.sh("git init -q; " + script + "; git add -A; git commit -qm first")
	p.sync()
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s side) sh(script string) string {
	s.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = s.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimRight(string(out), "\n")
}

// wants compares a script's output, with "|" between the lines.
func (s side) wants(script, want string) {
	s.t.Helper()
	if got := strings.ReplaceAll(s.sh(script), "\n", "|"); got != want {
		s.t.Errorf("%s in %s:\n got %q\nwant %q", script, filepath.Base(s.dir), got, want)
	}
}

// files returns the kind and content of all but git's own.
func (s side) files() map[string]string {
	s.t.Helper()
	all := map[string]string{}
	check(s.t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		switch name := strings.TrimPrefix(path, s.dir+"/"); {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			target, _ := os.Readlink(path)
			all[name] = "link\n" + target + "\n"
		case entry.Type().IsRegular() && entry.Name() != ".git":
			info, _ := entry.Info()
			data, _ := os.ReadFile(path)
			all[name] = (info.Mode() & 0o100).String() + "\n" + string(data)
		}
		return nil
	}))
	return all
}

func (s side) holds(want string) {
	s.t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(s.files())), " "); got != want {
		s.t.Errorf("%s holds\n     %s\nwant %s", filepath.Base(s.dir), got, want)
	}
}

func (p *pair) agree() {
	p.t.Helper()
	if host, guest := p.host.files(), p.guest.files(); !maps.Equal(host, guest) {
		p.t.Fatalf("the host has\n%.300q\nand the guest\n%.300q", host, guest)
	}
}

func (p *pair) sync() Synced {
	p.t.Helper()
	synced, err := p.Sync(p.t.Context())
	check(p.t, err)
	if len(synced.Warnings) > 0 {
		p.t.Errorf("warnings: %q", synced.Warnings)
	}
	return synced
}

// applies wants these outcomes, with "|" between them.
func (p *pair) applies(want string, paths ...string) Applied {
	p.t.Helper()
	done, err := p.Apply(p.t.Context(), paths)
	check(p.t, err)
	p.wantsOutcomes(done, want)
	return done
}

// outputs is applies for Output.
func (p *pair) outputs(want string, paths ...string) {
	p.t.Helper()
	done, err := p.Output(p.t.Context(), paths)
	check(p.t, err)
	p.wantsOutcomes(done, want)
}

func (p *pair) wantsOutcomes(done Applied, want string) {
	p.t.Helper()
	var got []string
	for _, f := range done.Files {
		got = append(got, string(f.Result)+" "+f.Path)
	}
	for _, b := range done.Branches {
		got = append(got, "branch "+b.Name+" in "+b.Repo)
	}
	for _, path := range done.Refused {
		got = append(got, "refused "+path)
	}
	for _, path := range done.Reverted {
		got = append(got, "reverted "+path)
	}
	if strings.Join(got, "|") != want {
		p.t.Errorf("applied\n     %s\nwant %s", strings.Join(got, "|"), want)
	}
}

// fetches wants these branches, with "|" between them.
func (p *pair) fetches(want string) Fetched {
	p.t.Helper()
	done, err := p.Fetch(p.t.Context())
	check(p.t, err)
	var got []string
	for _, b := range done.Branches {
		got = append(got, b.Name)
	}
	expect.Equal(p.t, strings.Join(got, "|"), want)
	return done
}

// follows syncs, and wants the guest to stay behind for that reason, or with "" to follow.
func (p *pair) follows(why Why) {
	p.t.Helper()
	var got Why
	for _, a := range p.sync().Apart {
		got = a.Why
	}
	expect.Equal(p.t, got, why)
}

// integrates wants git to leave these conflicts, with "|" between them.
func (p *pair) integrates(conflicts string) {
	p.t.Helper()
	done, err := p.Integrate(p.t.Context())
	check(p.t, err)
	if strings.Join(done.Conflicts, "|") != conflicts || conflicts == "" && len(done.Apart)+len(done.Held)+len(done.Warnings) > 0 {
		p.t.Errorf("got %+v, want the conflicts %q", done, conflicts)
	}
}

// undo reverses the latest apply. It reports false if there is none.
func (p *pair) undo() (Undone, bool, error) {
	for _, e := range p.entries.List() {
		if !e.Undone {
			held := expect.Must(e.Hold(p.t.Context()))
			defer held.Close()
			done, err := p.Undo(p.t.Context(), e.Dir)
			if err == nil {
				err = held.MarkUndone()
			}
			return done, true, err
		}
	}
	return Undone{}, false, nil
}

// undoes wants these files to be restored, and then those that a later edit keeps as they are.
func (p *pair) undoes(restored, edited string) Undone {
	p.t.Helper()
	done, ok, err := p.undo()
	check(p.t, err)
	if !ok || strings.Join(done.Restored, "|") != restored || strings.Join(done.Edited, "|") != edited {
		p.t.Errorf("undid %+v (%v), want %q restored and %q left", done, ok, restored, edited)
	}
	return done
}

func (p *pair) isClean() {
	p.t.Helper()
	work, err := p.Unapplied(p.t.Context())
	if check(p.t, err); !work.IsEmpty() {
		p.t.Fatalf("the guest has %+v", work)
	}
}
