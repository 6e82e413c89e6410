package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/sandbox/sandbox/internal/hint"
)

// FilesIn returns what lies below a folder at the top of a tree, as additions.
func (o Objects) FilesIn(tree ID, folder string) ([]Change, error) {
	entries, err := o.tree(tree)
	if at := slices.IndexFunc(entries, func(e treeEntry) bool { return e.name == folder && e.isDir() }); at >= 0 {
		return o.diff(nil, folder+"/", ID{}, entries[at].ID)
	}
	return nil, err
}

// PutRewritten adds a commit that has the author and the committer of original,
// byte for byte. It has no signature, which would no longer hold.
func (b *Batch) PutRewritten(original, tree ID, parents []ID, message string) (ID, error) {
	data, err := b.readAs(plumbing.CommitObject, original)
	if err != nil {
		return ID{}, err
	}
	var distinct []ID
	for _, parent := range parents {
		if !slices.Contains(distinct, parent) {
			distinct = append(distinct, parent)
		}
	}
	return b.put(object{plumbing.CommitObject, relink(data, tree, distinct, []byte(message))})
}

// headers returns the lines of a commit's or a tag's header that have one of the keys.
func headers(data []byte, keys ...string) (lines []byte) {
	for line := range bytes.Lines(data) {
		if len(line) == 1 {
			break
		}
		if key, _, _ := bytes.Cut(line, []byte(" ")); slices.Contains(keys, string(key)) {
			lines = append(lines, line...)
		}
	}
	return lines
}

// Rewriter supplies the replacement for each commit, and for the message of a tag or a stash.
type Rewriter interface {
	Rewrite(ctx context.Context, commit ID) (ID, error)
	Message(message string) string
}

// Rewrite is a repository's branches, tags and stashes as a Rewriter would leave them.
type Rewrite struct {
	refs  map[string]ID
	stash []byte // its log, which is the list of stashes
	roots []ID
}

const stashLog = "logs/refs/stash"

// PlanRewrite adds the rewritten history of every ref to the batch. It does not change the
// repository.
func (b *Batch) PlanRewrite(ctx context.Context, w Rewriter) (Rewrite, error) {
	if linked, _ := os.ReadDir(b.repo.gitPath("worktrees")); len(linked) > 0 {
		err := fmt.Errorf("%s has a linked work tree, %s, which would keep the old history", b.repo.Dir, linked[0].Name())
		return Rewrite{}, hint.With(err, "remove it with `git worktree remove`, or `git worktree prune` if it is gone")
	}
	refs, err := readRefs(b.repo.gitPath(""))
	if err != nil {
		return Rewrite{}, err
	}
	plan := Rewrite{refs: refs}
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if refs[name], err = b.rewriteTarget(ctx, w, refs[name]); err != nil {
			return plan, fmt.Errorf("%s: %w", name, err)
		}
		plan.roots = append(plan.roots, refs[name])
	}
	log, err := os.ReadFile(b.repo.gitPath(stashLog))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return plan, err
	}
	var previous ID
	for line := range strings.Lines(string(log)) {
		entry, _, _ := strings.Cut(line, "\t")
		fields := append(strings.SplitN(entry, " ", 3), "", "")
		stash, err := ParseID(fields[1])
		if err == nil {
			stash, err = w.Rewrite(ctx, stash)
		}
		c, readErr := b.Commit(stash)
		if err := errors.Join(err, readErr); err != nil {
			return plan, fmt.Errorf("%s: %w", stashLog, err)
		}
		subject, _, _ := strings.Cut(c.Message, "\n")
		plan.stash = fmt.Appendf(plan.stash, "%s %s %s\t%s\n", previous, stash, strings.TrimSpace(fields[2]), subject)
		previous, plan.roots = stash, append(plan.roots, stash)
	}
	return plan, nil
}

func (b *Batch) rewriteTarget(ctx context.Context, w Rewriter, id ID) (ID, error) {
	obj, err := b.read(id)
	switch {
	case err != nil:
		return ID{}, err
	case obj.kind == plumbing.CommitObject:
		return w.Rewrite(ctx, id)
	case obj.kind != plumbing.TagObject:
		return ID{}, hint.With(fmt.Errorf("it names a %s, which has no history to rewrite", obj.kind), "delete it with `git update-ref -d`")
	}
	was, err := taggedBy(obj)
	if err != nil {
		return ID{}, err
	}
	target, err := b.rewriteTarget(ctx, w, was)
	_, message, _ := strings.Cut(string(obj.data), "\n\n")
	if err != nil || target == was && w.Message(message) == message {
		return id, err
	}
	message, _, _ = strings.Cut(message, "-----BEGIN ") // its signature
	return b.put(object{obj.kind, fmt.Appendf(nil, "object %s\n%s\n%s", target, headers(obj.data, "type", "tag", "tagger"), w.Message(message))})
}

func taggedBy(tag object) (ID, error) {
	return ParseID(strings.TrimSpace(strings.TrimPrefix(string(headers(tag.data, "object")), "object")))
}

// Rewrite carries out a plan, makes the given changes in the work tree, and then
// leaves nothing in .git but the history of the refs and of keep. The batch is
// kept. After a kill, a new plan with the same rules completes it.
func (t *Txn) Rewrite(ctx context.Context, batch *Batch, plan Rewrite, changes []Change, keep ...ID) error {
	if err := t.lockAsGit(ctx, "packed-refs"); err != nil {
		return err
	}
	if err := batch.Keep(); err != nil {
		return err
	}
	root, err := os.OpenRoot(t.repo.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	files := workTree{t.repo, root}
	if _, err := files.apply(changes); err != nil {
		return err
	}
	if err := files.flush(changes); err != nil {
		return err
	}
	if err := t.reindex(plan.refs[t.branch]); err != nil {
		return err
	}
	texts := map[string][]byte{}
	for name, id := range plan.refs {
		texts[name] = fmt.Appendln(nil, id)
	}
	if len(plan.stash) > 0 {
		texts[stashLog] = plan.stash
	}
	for name, text := range texts {
		if err := os.MkdirAll(filepath.Dir(t.repo.gitPath(name)), 0o777); err != nil {
			return err
		}
		if err := t.replace(name, func(w io.Writer) error { _, err := w.Write(text); return err }, true); err != nil {
			return err
		}
	}
	t.Head = plan.refs[t.branch]
	defer batch.Discard() // this lets the batch be used again after the purge
	return t.repo.purge(ctx, append(plan.roots, keep...))
}

// reindex writes the index anew for a commit, without what git has staged or cached there.
func (t *Txn) reindex(commit ID) error {
	files, err := t.repo.DiffCommits(ID{}, commit)
	if err != nil {
		return err
	}
	entries := make(index, len(files))
	for i, f := range files {
		entries[i] = indexEntry{path: f.Path, Entry: f.New, skip: !f.New.IsFile()}
		if rest := t.index.from(f.Path); len(rest) > 0 && rest[0].path == f.Path && rest[0].Entry == f.New {
			entries[i] = rest[0]
		}
	}
	t.index = entries
	return t.replace("index", entries.writeTo, true)
}
