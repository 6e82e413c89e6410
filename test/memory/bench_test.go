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
			endpoint, traffic := meter(b, memorytest.MinIO(b).Endpoint)
			v := generate(b, size, memorytest.Remote{Endpoint: endpoint})
			peer := newVault(b, v.remote)
			memorytest.Write(b, peer.dir, memorytest.Read(b, v.dir))
			run(b, peer.git("init", "--initial-branch=main"))
			run(b, peer.git("add", "."))
			run(b, peer.git("-c", "gc.autoDetach=false", "commit", "--quiet", "-m", "Notes"))
			var ours, theirs string
			first := race(b, 3, traffic, func(int) (_, _ *exec.Cmd) {
				ours, theirs = memorytest.MinIO(b).URL, memorytest.MinIO(b).URL
				return v.memory("push", ours), peer.git("push", theirs, "main")
			})
			line := race(b, 7, traffic, func(i int) (_, _ *exec.Cmd) {
				addLine(b, v, i)
				addLine(b, peer, i)
				return v.memory("push", ours), peer.command("sh", "-c", `cd vault && git commit -am line && git push "$0" main`, theirs)
			})
			cloned := race(b, 3, traffic, func(int) (_, _ *exec.Cmd) {
				return newVault(b, v.remote).memory("pull", ours), v.command("git", "clone", theirs, b.TempDir())
			})
			search := func(word string) result {
				return race(b, 7, traffic, func(int) (_, _ *exec.Cmd) {
					return v.memory("search", word), v.command("grep", "-ri", "--exclude-dir=.git", word, v.dir)
				})
			}
			first.report(b, "first-push", 1)
			line.report(b, "line-push", 0.1)
			cloned.report(b, "clone", 1)
			search("Appended").report(b, "search-rare", 2)
			search(word(20)).report(b, "search-common", 2)
			b.Logf("line-push: %d bytes beside %d", line[0].bytes, line[1].bytes)
			target(b, "line-push-bytes", float64(line[0].bytes)/float64(line[1].bytes), 1.0/50)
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
	race(b, 51, new(atomic.Int64), func(i int) (_, _ *exec.Cmd) {
		addLine(b, old, i)
		addLine(b, young, i)
		return old.memory("push"), young.memory("push")
	}).report(b, "line-push", noise)
	race(b, 7, new(atomic.Int64), func(int) (_, _ *exec.Cmd) {
		return newVault(b, old.remote).memory("pull", old.remote.URL), newVault(b, young.remote).memory("pull", young.remote.URL)
	}).report(b, "clone", 2) // it has 1,000 more commits to bring
}

type sample struct {
	took  time.Duration
	bytes int64
}

// result is the median runs of two commands.
type result [2]sample

// race runs the two commands of each round one after the other, so that both
// meet the same load.
func race(b *testing.B, rounds int, traffic *atomic.Int64, round func(int) (_, _ *exec.Cmd)) result {
	var samples [2][]sample
	for i := range rounds {
		ours, theirs := round(i)
		for side, cmd := range []*exec.Cmd{ours, theirs} {
			syscall.Sync() // or one would pay for the other's writes
			before, start := traffic.Load(), time.Now()
			run(b, cmd)
			samples[side] = append(samples[side], sample{time.Since(start), traffic.Load() - before})
		}
	}
	var medians result
	for side, all := range samples {
		slices.SortFunc(all, func(a, b sample) int { return int(a.took - b.took) })
		medians[side] = all[rounds/2]
	}
	return medians
}

func (r result) report(b *testing.B, name string, most float64) {
	b.Logf("%s: %v beside %v", name, r[0].took.Round(time.Millisecond), r[1].took.Round(time.Millisecond))
	target(b, name, float64(r[0].took)/float64(r[1].took), most)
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

// meter relays to an endpoint, and counts the bytes that pass either way.
func meter(b *testing.B, endpoint string) (string, *atomic.Int64) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	memorytest.Check(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	var traffic counter
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(io.MultiWriter(&traffic, to), from)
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
	return "http://" + listener.Addr().String(), &traffic.Int64
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
