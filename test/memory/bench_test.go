package memory_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/memory/notes"
)

// BenchmarkBesideGitRemoteS3 pushes the same notes to one MinIO with both tools
// in turn, and fails where a ratio misses its target. Run it with -benchtime 1x.
func BenchmarkBesideGitRemoteS3(b *testing.B) {
	memorytest.Need(b, "git", "git-remote-s3", "grep")
	for _, size := range []int{6500, 65000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			v := generate(b, size, memorytest.MinIO(b))
			peer := newVault(b, v.remote)
			memorytest.Write(b, peer.dir, memorytest.Read(b, v.dir))
			run(b, peer.git("init", "--initial-branch=main"))
			run(b, peer.git("add", "."))
			run(b, peer.git("-c", "gc.auto=0", "commit", "--quiet", "-m", "Notes"))
			run(b, peer.git("gc", "--quiet"))
			var ours, theirs string
			race(b, 7, func(int) (_, _ *exec.Cmd) {
				ours, theirs = memorytest.MinIO(b).URL, memorytest.MinIO(b).URL
				return v.memory("push", ours), peer.git("push", theirs, "main")
			}).report(b, "first-push", 0.5)

			pushLine := func(i int) (_, _ *exec.Cmd) {
				addLine(b, v, i)
				addLine(b, peer, i)
				return v.memory("push", ours), peer.command("sh", "-c", `cd vault && git commit -am line && git push "$0" main`, theirs)
			}
			line := race(b, 11, pushLine)
			scan := race(b, 11, func(int) (_, _ *exec.Cmd) { return v.memory("status"), peer.git("status") })
			line.reportWithFloor(b, "line-push", scan, 0.1)
			bytes := traffic(b, v.remote.Endpoint, pushLine)
			b.Logf("line-push: %d bytes beside %d", bytes[0], bytes[1])
			target(b, "line-push-bytes", float64(bytes[0])/float64(bytes[1]), 1.0/50)

			race(b, 5, func(int) (_, _ *exec.Cmd) {
				return newVault(b, v.remote).memory("pull", ours), v.command("git", "clone", theirs, b.TempDir())
			}).report(b, "clone", 0.5)
			for name, word := range map[string]string{"search-rare": "Appended", "search-common": word(20)} {
				race(b, 7, func(int) (_, _ *exec.Cmd) {
					return v.memory("search", word), v.command("grep", "-ri", "--exclude-dir=.git", word, v.dir)
				}).report(b, name, 2)
			}
		})
	}
}

// BenchmarkAfter1000Pushes compares a vault that has pushed 1,000 times with a new one.
func BenchmarkAfter1000Pushes(b *testing.B) {
	const noise = 1.25
	old, young := generate(b, 6500, memorytest.MinIO(b)), generate(b, 6500, memorytest.MinIO(b))
	for i := range 1000 {
		addLine(b, old, i)
		run(b, old.memory("push", old.remote.URL))
	}
	run(b, young.memory("push", young.remote.URL))
	race(b, 51, func(i int) (_, _ *exec.Cmd) {
		addLine(b, old, i)
		addLine(b, young, i)
		return old.memory("push"), young.memory("push")
	}).report(b, "line-push", noise)
	race(b, 7, func(int) (_, _ *exec.Cmd) {
		return newVault(b, old.remote).memory("pull", old.remote.URL), newVault(b, young.remote).memory("pull", young.remote.URL)
	}).report(b, "clone", 2) // it has 1,000 more commits to bring
}

// result is the median times of two commands.
type result [2]time.Duration

// race runs the two commands of each round one after the other, so that both
// meet the same load.
func race(b *testing.B, rounds int, round func(int) (_, _ *exec.Cmd)) result {
	var times [2][]time.Duration
	for i := range rounds {
		ours, theirs := round(i)
		for side, cmd := range []*exec.Cmd{ours, theirs} {
			syscall.Sync() // or one would pay for the other's writes
			start := time.Now()
			run(b, cmd)
			times[side] = append(times[side], time.Since(start))
		}
	}
	var medians result
	for side, all := range times {
		slices.Sort(all)
		medians[side] = all[rounds/2]
	}
	return medians
}

func (r result) String() string {
	return fmt.Sprintf("%v beside %v = %.2f", r[0].Round(time.Millisecond), r[1].Round(time.Millisecond), r.ratio())
}

func (r result) ratio() float64 { return float64(r[0]) / float64(r[1]) }

func (r result) report(b *testing.B, name string, most float64) {
	b.Logf("%s: %v", name, r)
	target(b, name, r.ratio(), most)
}

// reportWithFloor is report for a command that cannot be quicker than a look at every
// note for edits. That floor is the quicker of two scans.
func (r result) reportWithFloor(b *testing.B, name string, scans result, most float64) {
	floor := result{min(scans[0], scans[1]), r[1]}
	b.Logf("%s: its floor, the scan: %v; status beside git status: %v", name, floor, scans)
	b.ReportMetric(floor.ratio(), name+"-floor-ratio")
	r.report(b, name, most)
}

func target(b *testing.B, name string, ratio, most float64) {
	b.ReportMetric(0, "ns/op")
	if b.ReportMetric(ratio, name+"-ratio"); ratio > most {
		b.Errorf("%s: the ratio is %.3g, and the target at most %.3g", name, ratio, most)
	}
}

func word(rank uint64) string {
	var s []byte
	for n := rank*7919%50021 + 400; n > 0; n /= 100 {
		s = append(s, "bcdfghjklmnprstvwxyz"[n%20], "aeiou"[n/20%5])
	}
	return string(s)
}

func notePath(i int) string {
	return fmt.Sprintf("%s/note-%d.md", notes.Folders()[i%len(notes.Folders())], i)
}

// generate makes a vault of notes of 2.3 kB, with words as unevenly common as a language's.
func generate(b *testing.B, size int, remote memorytest.Remote) vault {
	random := rand.New(rand.NewPCG(1, 2))
	ranks := rand.NewZipf(random, 1.2, 2, 20000)
	files := map[string]string{}
	for i := range size {
		var s strings.Builder
		fmt.Fprintf(&s, "---\nid: note-%d\ntype: fact\naliases: [%s]\n---\n# Note %d\n\n", i, word(ranks.Uint64()), i)
		for s.Len() < 2260 {
			for range 12 {
				s.WriteString(word(ranks.Uint64()) + " ")
			}
			fmt.Fprintf(&s, "[[note-%d]].\n", random.IntN(size))
		}
		files[notePath(i)] = s.String()
	}
	v := newVault(b, remote)
	memorytest.Write(b, v.dir, files)
	run(b, v.memory("init"))
	return v
}

func addLine(b *testing.B, v vault, i int) {
	f, err := os.OpenFile(filepath.Join(v.dir, notePath(i)), os.O_WRONLY|os.O_APPEND, 0)
	memorytest.Check(b, err)
	defer f.Close()
	_, err = fmt.Fprintf(f, "Appended line %d.\n", i)
	memorytest.Check(b, err)
}

// traffic returns the bytes that each command of a round sends and receives. It
// counts them in a relay to the endpoint, which would slow a round that is timed.
func traffic(b *testing.B, endpoint string, round func(int) (_, _ *exec.Cmd)) (bytes [2]int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	memorytest.Check(b, err)
	defer listener.Close()
	var passed counter
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(io.MultiWriter(&passed, to), from)
		_ = to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", strings.TrimPrefix(endpoint, "http://"))
			if err != nil {
				_ = client.Close()
				continue
			}
			go relay(server, client)
			go relay(client, server)
		}
	}()
	for i := range 2 { // the first probes what looks like a new server
		ours, theirs := round(i)
		for side, cmd := range []*exec.Cmd{ours, theirs} {
			cmd.Env = append(cmd.Env, "AWS_ENDPOINT_URL=http://"+listener.Addr().String())
			passed.Store(0)
			run(b, cmd)
			bytes[side] = passed.Load()
		}
	}
	return bytes
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
