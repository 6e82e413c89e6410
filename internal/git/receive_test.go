package git

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestMain(m *testing.M) { os.Exit(memorytest.Run(m)) }

func newRepo(t *testing.T) *Repo {
	t.Helper()
	dir := t.TempDir()
	memorytest.Check(t, Init(dir))
	r, err := Open(dir, os.Getenv)
	memorytest.Check(t, err)
	t.Cleanup(r.Close)
	return r
}

// forge writes bundles that git would not.
type forge struct {
	t    *testing.T
	pack *packWriter
}

func (f forge) object(kind plumbing.ObjectType, data []byte) ID {
	id := plumbing.ComputeHash(kind, data)
	if !f.pack.has(id) {
		memorytest.Check(f.t, f.pack.add(id, deflated(kind, data)))
	}
	return id
}

func (f forge) file(name string) treeEntry {
	return treeEntry{name, Entry{filemode.Regular, f.object(plumbing.BlobObject, []byte("text"))}}
}

func (f forge) dir(name string, entries ...treeEntry) treeEntry {
	return treeEntry{name, Entry{filemode.Dir, f.object(plumbing.TreeObject, encodeTree(entries))}}
}

func (f forge) commit(entries ...treeEntry) ID {
	who := Signature{When: time.Unix(1, 0)}
	return f.object(plumbing.CommitObject, Commit{Tree: f.dir("", entries...).ID, Author: who, Committer: who}.encode())
}

func (f forge) delta(base ID, delta []byte) {
	e := deflated(plumbing.REFDeltaObject, delta)
	e.baseID = base
	memorytest.Check(f.t, f.pack.add(BlobID(delta), e))
}

func forged(t *testing.T, build func(forge) ID) []byte {
	w, err := newRepo(t).newPackWriter("")
	memorytest.Check(t, err)
	defer w.discard()
	tip := build(forge{t, w})
	_, err = w.finish()
	memorytest.Check(t, err)
	pack, err := os.ReadFile(w.file.Name())
	memorytest.Check(t, err)
	return append(fmt.Appendf(nil, "%s\n%s %s\n\n", bundleV2, tip, MainBranch), pack...)
}

func TestReceiveRefuses(t *testing.T) {
	limits := Limits{Bundle: 1 << 16, Objects: 100, Object: 1 << 20, Expanded: 4 << 20, Files: 1000}
	cases := map[string]func(forge) ID{
		"repeats": func(f forge) ID { return f.commit(f.file("a"), f.file("a.md"), f.dir("a", f.file("b"))) },
		"order":   func(f forge) ID { return f.commit(f.file("b"), f.file("a")) },
		"mode":    func(f forge) ID { return f.commit(treeEntry{"a", Entry{0o104755, f.file("").ID}}) },
		"missing": func(f forge) ID { return f.commit(treeEntry{"a", Entry{filemode.Regular, ID{1}}}) },
		"is a tree, not a blob": func(f forge) ID {
			return f.commit(treeEntry{"a", Entry{filemode.Regular, f.dir("").ID}})
		},
		"malformed":              func(f forge) ID { return f.object(plumbing.CommitObject, []byte("tree x\n\n")) },
		"no part of its history": func(f forge) ID { f.file("stowaway"); return f.commit() },
		"an object of 2.0 MiB":   func(f forge) ID { return f.object(plumbing.BlobObject, make([]byte, 2<<20)) },
		"an object of 1.0 TiB": func(f forge) ID {
			f.delta(f.file("").ID, binary.AppendUvarint([]byte{4}, 1<<40))
			return f.commit()
		},
		"base of a delta": func(f forge) ID { f.delta(ID{1}, []byte{1, 1, 1, 1}); return f.commit() },
		"its content": func(f forge) ID {
			for i := range 5 {
				f.object(plumbing.BlobObject, make([]byte, 1<<20-i))
			}
			return f.commit()
		},
		"101 objects": func(f forge) ID {
			for i := range 99 {
				f.object(plumbing.BlobObject, []byte{byte(i)})
			}
			return f.commit()
		},
		"the bundle is past": func(f forge) ID {
			noise := make([]byte, 1<<17)
			_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
			return f.object(plumbing.BlobObject, noise)
		},
		"number of its files": func(f forge) ID {
			e := f.file("a")
			for range 40 {
				e = f.dir("a", e, treeEntry{"b", e.Entry})
			}
			return f.commit(e)
		},
		"nesting": func(f forge) ID {
			e := f.file("a")
			for range 70 {
				e = f.dir("a", e)
			}
			return f.commit(e)
		},
	}
	for _, name := range []string{"", "..", ".git", ".GiT", ".git. ", "GIT~1", ".g\u200cit", "\u034f.git", ".git\ufe0f", `x\.git`, ".git::$DATA", "../x", "/etc"} {
		cases[fmt.Sprintf("forbidden name %q", name)] = func(f forge) ID { return f.commit(f.dir("a", f.dir(name, f.file("config")))) }
	}
	r := newRepo(t)
	for cause, build := range cases {
		batch := r.NewBatch()
		if _, err := batch.Receive(t.Context(), bytes.NewReader(forged(t, build)), limits); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
		batch.Discard()
	}
	if left := memorytest.Read(t, filepath.Join(r.Dir, ".git")); len(left) != 2 {
		t.Errorf("more than HEAD and config is left: %d files", len(left))
	}
}

func TestReceiveBoundsCommits(t *testing.T) {
	limits := VaultLimits()
	limits.SmallCommits = true
	who := Signature{When: time.Unix(1, 0)}
	for cause, shape := range map[string]struct{ commits, parents, message int }{
		"the message of commit": {1, 1, maxCommit},
		"number of parents":     {1, maxParents + 1, 1},
		"its commit messages":   {maxCommits/maxCommit + 1, 1, maxCommit - 300},
	} {
		bundle := forged(t, func(f forge) ID {
			tip := f.commit()
			for range shape.commits {
				c := Commit{Tree: f.dir("").ID, Parents: slices.Repeat([]ID{tip}, shape.parents), Author: who, Committer: who, Message: strings.Repeat("x", shape.message)}
				tip = f.object(plumbing.CommitObject, c.encode())
			}
			return tip
		})
		batch := newRepo(t).NewBatch()
		_, err := batch.Receive(t.Context(), bytes.NewReader(bundle), limits)
		expect.Error(t, err, cause)
		batch.Discard()
	}
}

// lateBase is a sound bundle in which a delta comes before its base.
func lateBase(f forge) ID {
	base, next := []byte(strings.Repeat("some text\n", 9)), []byte(strings.Repeat("some text\n", 10))
	f.delta(BlobID(base), packfile.DiffDelta(base, next))
	return f.commit(treeEntry{"a", Entry{filemode.Regular, f.object(plumbing.BlobObject, base)}}, treeEntry{"b", Entry{filemode.Regular, BlobID(next)}})
}

func TestReceiveSurvivesDamageToAnyByte(t *testing.T) {
	r, sound := newRepo(t), forged(t, lateBase)
	start, end := bytes.Index(sound, []byte("PACK")), len(sound)-idSize
	receive := func(bundle []byte) error {
		batch := r.NewBatch()
		defer batch.Discard()
		tip, err := batch.Receive(t.Context(), bytes.NewReader(bundle), VaultLimits())
		if changes, diffErr := batch.DiffCommits(ID{}, tip); err == nil && (diffErr != nil || len(changes) != 2) {
			t.Fatalf("a bundle was taken that holds %v, %v", changes, diffErr)
		}
		return err
	}
	memorytest.Check(t, receive(sound))
	for at := range end {
		for _, flip := range []byte{0x01, 0x10, 0x80, 0xff} {
			bundle := slices.Clone(sound)
			bundle[at] ^= flip
			sum := sha1.Sum(bundle[start:end]) // as someone who meant it would
			copy(bundle[end:], sum[:])
			_ = receive(bundle)
		}
		if receive(sound[:at]) == nil {
			t.Fatalf("the first %d bytes were taken for a bundle", at)
		}
	}
}

func TestBundlesPassBothWaysWithGit(t *testing.T) {
	ours, theirs, back := newRepo(t), newRepo(t).Dir, newRepo(t)
	file := filepath.Join(t.TempDir(), "bundle")
	long := func(n int) string { return strings.Repeat("a line that stays\n", 200) + fmt.Sprintln(n) }
	var since ID
	for _, versions := range [][]int{{0}, {1}, {2, 1}, {3, 4, 3}, rand.New(rand.NewPCG(1, 1)).Perm(2 * maxChain)} {
		var tip ID
		for _, n := range versions {
			memorytest.Write(t, ours.Dir, map[string]string{"deep/a.md": long(n), "deep.md": long(-n)})
			tip = commit(t, ours)
		}
		bundle, err := ours.Bundle(t.Context(), MainBranch, tip, since)
		memorytest.Check(t, err)
		data, err := io.ReadAll(bundle)
		memorytest.Check(t, errors.Join(err, bundle.Close(), os.WriteFile(file, data, 0o666)))
		memorytest.Git(t, theirs, "pull", "--ff-only", file, "main")

		memorytest.Git(t, theirs, "gc", "--aggressive")
		revisions := "main"
		if !since.IsZero() {
			revisions = since.String() + "..main"
		}
		memorytest.Git(t, theirs, "bundle", "create", file, revisions)
		data, err = os.ReadFile(file)
		memorytest.Check(t, err)
		batch := back.NewBatch()
		since, err = batch.Receive(t.Context(), bytes.NewReader(data), VaultLimits())
		memorytest.Check(t, errors.Join(err, batch.Keep()))
		memorytest.Check(t, back.Update(t.Context(), func(txn *Txn) error {
			_, err := txn.Checkout(since)
			return err
		}))
		if got := memorytest.Read(t, back.Dir)["deep/a.md"]; since != tip || got != long(versions[len(versions)-1]) {
			t.Fatalf("%s came back as %s", tip, since)
		}
	}
	for _, dir := range []string{ours.Dir, theirs, back.Dir} {
		memorytest.Sound(t, dir)
	}
	if n := len(ours.store.list()); n > maxPacks {
		t.Errorf("%d packs are left", n)
	}
}

func TestABundleReadsTheSameInAnyPiecesAndNotAfterClose(t *testing.T) {
	repo := newRepo(t)
	batch := repo.NewBatch()
	defer batch.Discard()
	var tip ID
	for seed := range byte(4) {
		blob := expect.Must(batch.PutBlob(expect.Noise(seed, 100)))
		tip = expect.Must(batch.CommitEdits(tip, map[string]Entry{fmt.Sprint(seed): {Mode: filemode.Regular, ID: blob}}, "Add one"))
	}
	expect.OK(t, batch.Keep())
	bundle := expect.Must(repo.Bundle(t.Context(), MainBranch, tip, ID{}))
	whole := expect.Must(io.ReadAll(io.NewSectionReader(bundle, 0, bundle.Size())))
	expect.OK(t, iotest.TestReader(bundle, whole))
	expect.OK(t, bundle.Close())
	_, err := bundle.ReadAt(make([]byte, 1), 0)
	expect.Is(t, err, fs.ErrClosed)
}
