package git

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/safefs"
)

// receive fails the test if a bundle is taken that could not be checked out safely.
func receive(t *testing.T, bundle []byte) {
	batch := newRepo(t).NewBatch()
	defer batch.Discard()
	tip, err := batch.Receive(t.Context(), bytes.NewReader(bundle), Limits{Bundle: 1 << 20, Objects: 100, Object: 1 << 20, Expanded: 8 << 20, Files: 100})
	if err != nil {
		return
	}
	changes, err := batch.DiffCommits(ID{}, tip)
	memorytest.Check(t, err)
	for _, c := range changes {
		if !filepath.IsLocal(c.Path) || slices.Contains(strings.Split(strings.ToLower(c.Path), "/"), ".git") {
			t.Fatalf("a bundle was taken that holds %q", c.Path)
		}
	}
}

func FuzzBundle(f *testing.F) {
	head := fmt.Sprintf("%s\n%s %s\n\n", bundleV2, BlobID(nil), MainBranch)
	f.Add(head, slices.Concat([]byte("PACK\x00\x00\x00\x02\x00\x00\x00\x01\x34"), deflated(plumbing.BlobObject, []byte("text")).body))
	f.Add(head, []byte("PACK\x00\x00\x00\x02\xff\xff\xff\xff\xe4\xff\x01\x81\x00"))
	f.Fuzz(func(t *testing.T, head string, pack []byte) {
		sum := sha1.Sum(pack)
		receive(t, slices.Concat([]byte(head), pack, sum[:]))
	})
}

// FuzzObjects gets past the compression and the hashes, which stop FuzzBundle.
func FuzzObjects(f *testing.F) {
	text, who := []byte("text"), Signature{When: time.Unix(1, 0)}
	f.Add(encodeTree([]treeEntry{{"note.md", Entry{filemode.Regular, BlobID(text)}}}), fmt.Sprintf("author %s\ncommitter %[1]s\n\nmessage", who), []byte{})
	f.Add([]byte("40000 .git\x00"), "parent 0\n", packfile.DiffDelta(text, []byte("texts")))
	f.Fuzz(func(t *testing.T, tree []byte, commit string, delta []byte) {
		receive(t, forged(t, func(f forge) ID {
			if base := f.object(plumbing.BlobObject, text); len(delta) > 0 && !bytes.Equal(delta, text) {
				f.delta(base, delta)
			}
			return f.object(plumbing.CommitObject, fmt.Appendf(nil, "tree %s\n%s", f.object(plumbing.TreeObject, tree), commit))
		}))
	})
}

func FuzzIndex(f *testing.F) {
	var sound bytes.Buffer
	if err := (index{{path: "a/note.md", Entry: Entry{filemode.Regular, BlobID(nil)}}}).writeTo(&sound); err != nil {
		f.Fatal(err)
	}
	f.Add(sound.Bytes()[:sound.Len()-idSize])
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "index")
		memorytest.Check(t, os.WriteFile(path, slices.Concat(data, make([]byte, idSize)), 0o600))
		if entries := readIndex(path); len(entries)*indexFixed > len(data) {
			t.Fatalf("%d entries came of %d bytes", len(entries), len(data))
		}
	})
}

func FuzzIgnore(f *testing.F) {
	f.Add("*.log\n!keep/**/[a-z]?\n/build/\n\\#x\\ ", "keep/a/b.log")
	f.Fuzz(func(t *testing.T, rules, path string) {
		patterns := Patterns{}.With(rules, "")
		patterns.Match(path, true)
		patterns.NamesBelow(path)
		if safefs.ValidPath(path) && !patterns.With("*", "").Match(path, false) {
			t.Fatalf("the last rule does not win for %q", path)
		}
	})
}
