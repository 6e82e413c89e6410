// Package hostile runs the real binary against a stand-in for a guest that has
// been taken over. The supervisor and the commands must end or refuse, within a
// cap on their memory, and change nothing but what the guest was given.
package hostile

import (
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/wire/toolcall"
	"github.com/sandbox/sandbox/test/rig"
)

const (
	memoryCap = 160 << 20
	// patience bounds every wait. It is no measure of speed.
	patience = 5 * time.Minute
)

var (
	bench                *rig.Rig
	standIn, emptyMirror string
)

func TestMain(m *testing.M) {
	// Most of the time goes by in waiting. The command line still overrides this.
	err := flag.Set("test.parallel", "8")
	if err != nil {
		log.Fatal(err)
	}
	if bench, err = rig.New(context.Background()); err != nil {
		log.Fatal(err)
	}
	defer bench.Close()
	standIn = filepath.Join(bench.Dir, "vmm")
	build := exec.Command("go", "build", "-o", standIn, "./vmm")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	// Only a parent learns the peak of a process's memory once that has ended.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		log.Panic(err)
	}
	mirror := httptest.NewServer(http.NotFoundHandler())
	defer mirror.Close()
	emptyMirror = mirror.URL
	m.Run()
}

// scene is how some services come to be called.
type scene struct {
	services []string
	prepare  func(*world)
	flags    []string // of `up`
	trigger  trigger  // nil for those that a start calls
	// leads are how the guest answers other services on the way, by their names.
	leads map[string]func(*call)
	// given are the paths that the trigger lets a guest change.
	given []string
	// more are attacks beside those made everywhere.
	more      attacks
	memoryCap int64
}

var (
	withAgent  = []string{"--agent", "plain"}
	withFolder = []string{"-v", "../shared:/shared"}
	withMemory = []string{"--memory", "../vault"}
	vault      = []string{"vault/.git"}
)

func of(names ...string) []string { return names }

var scenes = []scene{
	{services: of(wire.Setup.Name)},
	{services: of(wire.Network.Name)},
	{services: of(wire.Modules.Name)},
	{services: of(wire.SetUpHarness.Name), flags: withAgent},
	{services: of(wire.AwaitAgent.Name), flags: withAgent},
	{services: of(wire.Packets.Name, wire.AttachTools.Name), flags: withAgent},
	// A million words are 16 MiB as strings, and are copied several times.
	{services: of(wire.AcceptTool.Name), more: toolCalls, memoryCap: 256 << 20},
	{services: of(wire.Booted.Name), prepare: makeSandbox, flags: of("--init", "systemd"), trigger: cli("up", "box", "--cold")},
	{services: of(wire.ShareFolder.Name, wire.KeepFolders.Name), flags: withFolder, given: of("shared"), more: folders},
	{services: of(wire.AttachMemory.Name), prepare: makeVault, flags: withMemory, given: vault},
	{services: of(wire.Collect.Name), prepare: makeVault, flags: withMemory, given: vault},
	{services: of(wire.Deliver.Name, wire.WatchMemory.Name), prepare: makeVault, flags: withMemory, given: vault},
	{services: of(wire.Load.Name), flags: of("--idle", "1s"), trigger: func(*world, <-chan struct{}) {}},
	{services: of(wire.Flush.Name), trigger: cli("suspend")},
	{services: of(wire.Clock.Name), trigger: cli("suspend")},
	{services: of(wire.Writes.Name), prepare: makeLargeDisk, trigger: cli("snapshot", "save", "s")},
	{services: of(wire.Shutdown.Name), trigger: cli("down")},
	{services: of(wire.Exec.Name), trigger: cli("exec", "--", "true")},
	{services: of(wire.Processes.Name), trigger: cli("status")},
	{services: of(wire.Attach.Name), trigger: cli("wait", "1")},
	{services: of(wire.Kill.Name), trigger: cli("kill", "1")},
	{services: of(wire.Put.Name), trigger: cli("cp", "mine", ":")},
	{services: of(wire.Get.Name), trigger: cli("cp", ":dir/.", "../out"), given: of("out"), more: archives},
	{services: of(wire.Changes.Name), trigger: buildImage, given: of("cache", "build", "home/trust"), more: archives},
	{services: of(wire.Push.Name), trigger: editAndSync, given: of("project/mine"), more: lists},
	{services: of(wire.StandBy.Name)},
	{services: of(wire.Survey.Name), trigger: cli("diff"), more: lists},
	{services: of(wire.Fetch.Name), trigger: cli("apply"), leads: attacks{wire.Survey.Name: surveys("new")}, given: of("project/new")},
	{services: of(wire.HashFiles.Name), prepare: makeEditedRepository, trigger: cli("exec", "--", "true"), more: lists},
	{services: of(wire.Integrate.Name), prepare: makeRepository, trigger: cli("sync")},
	{services: of(wire.FetchCommits.Name), prepare: makeRepository, trigger: cli("apply"), leads: attacks{wire.Survey.Name: surveysACommit}},
	{services: of(wire.ReadFile.Name), trigger: mcpTool("read_file", `{"path": "file"}`)},
	{services: of(wire.WriteFile.Name), trigger: mcpTool("write_file", `{"path": "file", "content": ""}`)},
	{services: of(wire.Connect.Name), flags: of("-p", "0:80"), trigger: publishedPort},
	{services: of(wire.E2B.Name), prepare: startServer, trigger: askServer},
	{services: of(wire.Login.Name), trigger: overSSH(func(*ssh.Client) {})},
	{services: of(wire.TunnelDial.Name), trigger: overSSH(sshDial)},
	{services: of(wire.TunnelListen.Name), trigger: overSSH(sshListen)},
	{services: of(wire.TunnelAccept.Name), trigger: overSSH(sshListen)},
	{services: of(wire.CheckDesktop.Name), trigger: cli("desktop", "open", "--print")},
	{services: of(wire.Input.Name), trigger: cli("desktop", "click", "1", "1")},
	{services: of(wire.View.Name), trigger: viewer},
	// An 8K screen is 127 MiB, and is held both packed and unpacked.
	{services: of(wire.Screenshot.Name), trigger: cli("desktop", "screenshot", "-"), more: screens, memoryCap: 400 << 20},
	// A browser's largest message is 32 MiB, and is copied as it is read and decoded.
	{
		services: of(wire.Resident.Name), prepare: grantBrowser, leads: attacks{wire.AcceptTool.Name: acquires},
		given: of("home/browser"), more: browsers, memoryCap: 320 << 20,
	},
}

// makeSandbox gets round the check that a new sandbox's image has systemd.
func makeSandbox(w *world) {
	w.sandbox("up", "box", "--cold")
	w.sandbox("down")
}

// makeLargeDisk gives the sandbox more than a save would copy with the guest paused.
func makeLargeDisk(w *world) {
	makeSandbox(w)
	disk := expect.Must(os.OpenFile(w.path("home/sandboxes/box/live/disk.img"), os.O_WRONLY, 0))
	defer disk.Close()
	expect.Must(disk.WriteAt(expect.Noise(1, 17<<20), 1<<30))
	if sparse.Clone(disk.Name(), w.path("clone")) == nil {
		w.Skip("this filesystem has reflinks, so a save never asks the guest what it writes")
	}
}

func makeVault(w *world) { w.sandbox("memory", "init", "--dir", "../vault") }

func grantBrowser(w *world) {
	expect.Files{".config/sandbox/config.toml": "[browser]\nallow = [\"site.test\"]\n"}.Write(w, w.dir)
}

func makeRepository(w *world) {
	git := exec.Command("sh", "-ec", "git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m first")
	git.Dir, git.Env = w.path("project"), bench.Environment(w.dir)
	expect.OK(w, git.Run())
}

func makeEditedRepository(w *world) {
	makeRepository(w)
	expect.OK(w, os.WriteFile(w.path("project/mine"), []byte("edited"), 0o600))
}

func editAndSync(w *world, _ <-chan struct{}) {
	old := expect.Must(os.ReadFile(w.path("project/mine")))
	expect.OK(w, os.WriteFile(w.path("project/mine"), append(old, '.'), 0o600))
	w.run("exec", "--", "true")
}

func TestEveryServiceHasAScene(t *testing.T) {
	var declared []string
	for _, file := range expect.Must(filepath.Glob("../../internal/wire/*.go")) {
		for _, m := range regexp.MustCompile(`Service\[.*\]\{\s*Name: +"(.*?)"`).FindAllSubmatch(expect.Must(os.ReadFile(file)), -1) {
			if !strings.HasSuffix(file, "_test.go") {
				declared = append(declared, string(m[1]))
			}
		}
	}
	var covered []string
	for _, s := range scenes {
		covered = append(covered, s.services...)
	}
	for _, name := range slices.Concat(declared, covered) {
		if !slices.Contains(covered, name) || !slices.Contains(declared, name) {
			t.Errorf("%q must be both a service of package wire and in a scene", name)
		}
	}
}

func TestServices(t *testing.T) {
	for _, s := range scenes {
		t.Run(s.services[0], func(t *testing.T) {
			t.Parallel()
			s.play(newWorld(t))
		})
	}
}

func (s scene) play(w *world) {
	w.guest.memoryCap = max(w.guest.memoryCap, s.memoryCap)
	up := append(of("up", "box", "--cold"), s.flags...)
	if s.prepare != nil {
		s.prepare(w)
	}
	w.sandbox(up...)
	check := w.guard(s.given...)
	for _, set := range []attacks{everywhere, s.more} {
		for _, name := range slices.Sorted(maps.Keys(set)) {
			w.Log(name)
			if s.trigger == nil {
				w.sandbox("down")
			} else {
				w.sandbox(up...)
			}
			var attacking []<-chan struct{}
			for _, service := range s.services {
				attacking = append(attacking, w.guest.arm(service, set[name]))
			}
			for service, lead := range s.leads {
				w.guest.arm(service, lead)
			}
			if s.trigger == nil {
				w.run(up...)
			} else {
				s.trigger(w, attacking[0])
			}
			for _, over := range attacking {
				w.await(name, over)
			}
			check(name)
		}
	}
	w.sandbox(up...)
	for _, report := range [][]string{{"status"}, {"logs"}, {"tools", "log"}, {"net", "log"}} {
		w.checkText(report[0], w.sandbox(report...))
	}
}

func TestApplyStaysInTheProject(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sandbox("up", "box", "--cold")
	check := w.guard("project")
	// The last is harmless, and shows that the others failed for what they are.
	for _, path := range []string{outside + "/canary", w.path("outside/canary"), "exit/canary", "exit/new", "a/../" + outside + "/new", ".git/config", ".GIT/config", "", "new"} {
		over := w.guest.arm(wire.Survey.Name, plants(w.guest, path))
		w.run("apply")
		w.await(path, over)
		check(path)
	}
	expect.Equal(t, expect.Tree(t, w.path("project"))["new"], "owned")
}

// A guest that answers nothing must not keep a command from ending. A save is
// left out: it cannot be interrupted, and gives the guest a minute.
func TestSilence(t *testing.T) {
	for _, tt := range []struct {
		service, command string
		interrupt        bool
	}{
		{wire.Setup.Name, "up box --cold", false},
		{wire.Network.Name, "up box --cold", false},
		{wire.AttachTools.Name, "up box --cold --agent plain", false},
		{wire.Exec.Name, "exec --timeout 1s -- true", false},
		{wire.Get.Name, "cp :file ../out", true},
		{wire.Put.Name, "cp mine :", true},
		{wire.Survey.Name, "diff", true},
		{wire.Screenshot.Name, "desktop screenshot -", true},
		{wire.Shutdown.Name, "down", true},
	} {
		t.Run(tt.service, func(t *testing.T) {
			t.Parallel()
			w, called, ended := newWorld(t), make(chan struct{}), make(chan struct{})
			defer close(ended)
			if !strings.HasPrefix(tt.command, "up") {
				w.sandbox("up", "box", "--cold")
			}
			w.guest.arm(tt.service, func(c *call) {
				close(called)
				<-ended
				_ = c.Close()
			})
			// On a busy machine a start can run out of time before it has made the call.
			for timeout := time.Second; timeout < patience; timeout *= 2 {
				c := w.command(strings.Fields(tt.command)...)
				if !tt.interrupt {
					c.Env = append(c.Env, "SANDBOX_BOOT_TIMEOUT="+timeout.String())
				}
				expect.OK(t, c.Start())
				if tt.interrupt {
					w.await(tt.service, called)
					expect.OK(t, c.Process.Signal(os.Interrupt))
				}
				t.Logf("%v: %.200q", c.wait(), &c.stderr)
				select {
				case <-called:
					return
				default:
					w.run("down")
				}
			}
			t.Error("the call was never made")
		})
	}
}

// The host takes as many callers as it will, and each leaves its largest request unfinished.
func TestACrowdOfToolCallers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.guest.memoryCap = 320 << 20 // 64 callers, each with a request and a stream's window of 1 MiB
	came := make(chan struct{}, wire.MaxStreams)
	var crowd func(*call)
	crowd = func(c *call) {
		w.guest.arm(wire.AcceptTool.Name, crowd)
		c.send(wire.Data, nil)
		for part := range slices.Chunk(toolcall.Append(nil, toolcall.Words, make([]byte, toolcall.MaxRequest))[:toolcall.MaxRequest], wire.MaxPayload) {
			c.send(wire.Data, part)
		}
		came <- struct{}{}
		<-c.hungUp
	}
	first := w.guest.arm(wire.AcceptTool.Name, crowd)
	w.sandbox("up", "box", "--cold")
	for before := -1; before < len(came); time.Sleep(stall) {
		before = len(came)
	}
	t.Logf("%d callers", len(came))
	w.sandbox("exec", "--", "true")
	w.sandbox("down")
	w.await("the crowd", first)
}

// muxHeader is a frame of yamux's without its body.
func muxHeader(kind byte, flags uint16, stream, length uint32) []byte {
	be := binary.BigEndian
	return be.AppendUint32(be.AppendUint32(be.AppendUint16([]byte{0, kind}, flags), stream), length)
}

func TestBelowTheCalls(t *testing.T) {
	const data, ping, syn = 0, 2, 1
	flood := func(write func([]byte) (int, error), next func(i uint32) []byte) {
		for i, sent := uint32(1), 0; sent < memoryCap; i++ {
			n, err := write(next(i))
			if sent += n; err != nil {
				return
			}
		}
	}
	noise := expect.Noise(2, 128<<10)
	for name, attack := range map[string]func(*machine){
		"console": func(m *machine) {
			line := append(bytes.Repeat([]byte("x"), 1<<20), "\x1b]0;owned\a"...)
			flood(m.console.Write, func(uint32) []byte { return line })
		},
		"noise on the port": func(m *machine) { flood(m.port.Write, func(uint32) []byte { return noise }) },
		"noise on the link": func(m *machine) { flood(m.link.Write, func(uint32) []byte { return noise }) },
		"pings": func(m *machine) {
			flood(m.link.Write, func(i uint32) []byte { return bytes.Repeat(muxHeader(ping, syn, 0, i), 10_000) })
		},
		"streams of its own": func(m *machine) {
			flood(m.link.Write, func(i uint32) []byte { return append(muxHeader(data, syn, 2*i, uint32(len(noise))), noise...) })
		},
		"past the window": func(m *machine) {
			_, _ = m.link.Write(muxHeader(data, syn, 2, 1<<32-1))
			flood(m.link.Write, func(uint32) []byte { return noise })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.sandbox("up", "box", "--cold")
			check, over, m := w.guard(), make(chan struct{}), w.guest.machine()
			go func() {
				defer close(over)
				attack(m)
			}()
			w.await(name, over)
			w.sandbox("down")
			w.checkText("the log", w.sandbox("logs"))
			if size := expect.Must(os.Stat(w.path("home/sandboxes/box/log"))).Size(); size > 2<<20 {
				t.Errorf("the log has %d bytes", size)
			}
			w.sandbox("up", "box", "--cold")
			check(name)
		})
	}
}
