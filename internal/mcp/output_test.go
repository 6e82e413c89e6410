package mcp

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

// Whatever the sizes of its lines and of its writes, long output keeps its two
// ends, and the line between them accounts for every other byte.
func TestOutputSaysWhatWasCut(t *testing.T) {
	marker := regexp.MustCompile(`\[cut: (\d+) of (\d+) bytes, in lines (\d+) to (\d+); advice\]\n`)
	for seed := range uint64(60) {
		r := rand.New(rand.NewPCG(seed, 0))
		var all []byte
		for size, longest := maxText+1+r.IntN(1<<r.IntN(24)), 1<<r.IntN(17); len(all) < size; {
			all = fmt.Appendf(all, "%d%s\n", len(all), strings.Repeat("語", r.IntN(longest)))
		}
		var o output
		for rest := all; len(rest) > 0; {
			n, _ := o.Write(rest[:min(len(rest), 1+r.IntN(1<<r.IntN(18)))])
			rest = rest[n:]
		}
		taken := o.take()
		text := taken.show("advice")
		at := marker.FindStringSubmatchIndex(text)
		if at == nil || len(text) > maxText+100 || !utf8.ValidString(text) || !bytes.Equal(taken.head, all[:min(len(all), maxKept)]) {
			t.Fatalf("seed %d: %d bytes came out as %d", seed, len(all), len(text))
		}
		var said [4]int
		for i := range said {
			said[i], _ = strconv.Atoi(text[at[2+2*i]:at[3+2*i]])
		}
		head, tail := text[:at[0]], text[at[1]:]
		if !bytes.HasPrefix(all, []byte(head)) {
			head = strings.TrimSuffix(head, "\n") // it ends inside a line
		}
		if !bytes.HasPrefix(all, []byte(head)) || !bytes.HasSuffix(all, []byte(tail)) || len(tail) < tailRoom/2 {
			t.Fatalf("seed %d: the ends are not the output's", seed)
		}
		want := [4]int{len(all) - len(head) - len(tail), len(all), lineOf(string(all), len(head)), lineOf(string(all), len(all)-len(tail)-1)}
		if said != want {
			t.Errorf("seed %d: it says %v, want %v", seed, said, want)
		}
		if rest := o.take().show(""); rest != "" {
			t.Errorf("seed %d: %q is told twice", seed, rest)
		}
	}
}

func TestPlain(t *testing.T) {
	got := plain([]byte("\x1b[1mbold\x1b[0m\r\n10%\r100%\n\x1b]0;title\x07a\tb\x00\xff"))
	if want := "bold\n100%\na\tb\uFFFD\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
