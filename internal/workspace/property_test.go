package workspace

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// cutConn breaks once it has carried so many bytes, as if the host were killed.
type cutConn struct {
	net.Conn
	left int
}

func (c *cutConn) spend(p []byte, move func([]byte) (int, error)) (int, error) {
	if c.left <= 0 {
		return 0, io.ErrClosedPipe
	}
	n, err := move(p[:min(len(p), c.left)])
	if c.left -= n; c.left == 0 {
		_ = c.Close()
	}
	return n, err
}

func (c *cutConn) Read(p []byte) (int, error)  { return c.spend(p, c.Conn.Read) }
func (c *cutConn) Write(p []byte) (int, error) { return c.spend(p, c.Conn.Write) }

// editor edits at random. Each edit adds a word of its own, which stays alive
// until someone who can see it destroys it.
type editor struct {
	*rand.Rand
	words int
	alive map[string]bool
}

func (a *editor) edit(s side) {
	name := []string{"a", "b", "c", "a/x", "a/y", "a/x/deep", "d/z"}[a.IntN(7)]
	path, files := filepath.Join(s.dir, name), s.files()
	a.words++
	word := fmt.Sprintf("word%d.", a.words)
	lines := strings.SplitAfter(files[name], "\n")
	if action := a.IntN(10); strings.HasPrefix(files[name], "-") && action < 7 {
		if action == 0 {
			check(s.t, os.Chmod(path, os.FileMode(0o644+0o111*a.IntN(2))))
			return
		}
		lines = slices.Insert(lines[1:], a.IntN(len(lines)-1), word+"\n")
		check(s.t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o644))
		a.alive[word] = true
		return
	}
	for other, content := range files {
		if other == name || strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			maps.DeleteFunc(a.alive, func(word string, _ bool) bool { return strings.Contains(content, word) })
			check(s.t, os.Remove(filepath.Join(s.dir, other)))
		}
	}
	check(s.t, os.RemoveAll(path))
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	switch a.IntN(5) {
	case 0:
		return
	case 1:
		check(s.t, os.Symlink(word, path))
	default:
		check(s.t, os.WriteFile(path, []byte("1\n2\n3\n"+word+"\n4\n5\n6\n"), 0o644))
	}
	a.alive[word] = true
}

// play takes random steps, of which some are cut short.
func play(p *pair, a *editor, editors []side, after func()) {
	for range 60 {
		p.wrap = nil
		if a.IntN(3) == 0 {
			p.wrap = func(c net.Conn) net.Conn { return &cutConn{c, a.IntN(700)} }
		}
		var err error
		switch step := a.IntN(10); {
		case step < 6:
			a.edit(editors[a.IntN(len(editors))])
		case step < 9:
			_, err = p.Sync(p.t.Context())
		default:
			_, err = p.Apply(p.t.Context(), [][]string{nil, {"a"}, {"a/x", "b"}}[a.IntN(3)])
		}
		if p.helpers.Wait(); p.wrap == nil && !errors.Is(err, ErrNoPath) {
			check(p.t, err)
		}
		p.wrap = nil
		after()
	}
}

func seeded(t *testing.T, test func(*pair, *editor)) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			p := newPair(t)
			test(p, &editor{Rand: rand.New(rand.NewPCG(seed, 0)), alive: map[string]bool{}})
		})
	}
}

func TestNoEditIsEverLost(t *testing.T) {
	seeded(t, func(p *pair, a *editor) {
		allAreIn := func(text string) {
			for word := range a.alive {
				if !strings.Contains(text, word) {
					p.t.Fatalf("%s is gone from %s", word, text)
				}
			}
		}
		play(p, a, []side{p.host, p.guest}, func() { allAreIn(fmt.Sprint(p.host.files(), p.guest.files())) })
		_, err := p.Apply(p.t.Context(), nil)
		check(p.t, err)
		allAreIn(fmt.Sprint(p.host.files()))
		p.sync()
		p.agree()
		p.isClean()
	})
}

func TestAKilledSyncIsNotTakenForTheGuestsWork(t *testing.T) {
	seeded(t, func(p *pair, a *editor) {
		play(p, a, []side{p.host}, p.isClean)
		p.sync()
		p.agree()
	})
}
