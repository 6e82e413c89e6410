package forget

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
)

// ErasedMessage replaces the message of a commit that wrote forgotten content. The
// message may quote part of that content, which no rule would recognise.
const ErasedMessage = "(forgotten)\n"

// Rewriter copies histories into a batch, without what its rules match. Every commit
// keeps its author, its committer, their times and its position in the graph.
type Rewriter struct {
	passes []*pass
	// Files holds each file that was erased entirely, and Lines each line that was
	// erased from another file, in any commit so far.
	Files map[string]bool
	Lines map[Line]bool
	// Commits counts the commits whose message was erased.
	Commits int
}

// NewRewriter returns a Rewriter that remembers its work from one call to the next.
func NewRewriter(batch *git.Batch, rules Rules) *Rewriter {
	w := &Rewriter{Files: map[string]bool{}, Lines: map[Line]bool{}}
	for _, r := range rules {
		p := &pass{Rule: r, batch: batch, found: w, entries: map[string]bool{}, commits: map[git.ID]rewritten{}, blobs: map[blobKey]scrubbed{}}
		for _, entry := range r.Entries {
			p.entries[entry] = true
		}
		w.passes = append(w.passes, p)
	}
	return w
}

// Rewrite returns the rewritten tip, which is tip itself if no rule matches its history.
func (w *Rewriter) Rewrite(ctx context.Context, tip git.ID) (_ git.ID, err error) {
	for _, p := range w.passes {
		if tip, err = p.rewrite(ctx, tip); err != nil {
			return git.ID{}, err
		}
	}
	return tip, nil
}

// RewriteWork is Rewrite for a commit of the work tree.
func (w *Rewriter) RewriteWork(ctx context.Context, work git.ID) (_ git.ID, err error) {
	for _, p := range w.passes {
		p.work = work
		if work, err = p.rewrite(ctx, work); err != nil {
			return git.ID{}, err
		}
	}
	return work, nil
}

// Message returns the message of a tag or a stash, or ErasedMessage if it holds a forgotten text.
func (w *Rewriter) Message(message string) string {
	if slices.ContainsFunc(w.passes, func(p *pass) bool { return p.occursIn(message, 0) }) {
		return ErasedMessage
	}
	return message
}

// LinesOf returns the lines that the rules erase from one version of a file.
func (w *Rewriter) LinesOf(path string, file git.Entry) (lines []Line, err error) {
	for _, p := range w.passes {
		result, err := p.file(path, file, p.commits[p.work].entries)
		if err != nil {
			return nil, err
		}
		for _, line := range result.erasedLines {
			lines = append(lines, Line{path, line.Line, line.Text})
		}
	}
	return lines, nil
}

// pass applies one rule.
type pass struct {
	Rule
	batch   *git.Batch
	found   *Rewriter
	entries map[string]bool
	commits map[git.ID]rewritten
	blobs   map[blobKey]scrubbed
	work    git.ID // the commit of uncommitted edits, if any
}

type rewritten struct {
	id, tree git.ID
	sameTree bool // the tree was not changed
	depth    int
	lineage
}

type blobKey struct {
	id         git.ID
	inTimeline bool
}

type scrubbed struct {
	id          git.ID // zero if nothing is left
	erasedLines []Line
}

func (p *pass) rewrite(ctx context.Context, tip git.ID) (git.ID, error) {
	if done, ok := p.commits[tip]; ok || tip.IsZero() {
		return done.id, nil
	}
	history, err := p.batch.Compare(tip, git.ID{})
	if err != nil {
		return git.ID{}, err
	}
	for _, step := range history.Ahead {
		if _, done := p.commits[step.ID]; done {
			continue
		}
		c, err := p.batch.Commit(step.ID)
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return git.ID{}, err
		}
		result, err := p.commit(c)
		if err != nil {
			return git.ID{}, err
		}
		p.commits[c.ID] = result
	}
	return p.commits[tip].id, nil
}

func (p *pass) commit(c git.Commit) (rewritten, error) {
	result, first := rewritten{id: c.ID, tree: c.Tree, sameTree: true, depth: 1}, rewritten{sameTree: true}
	var parents []git.ID
	for i, id := range c.Parents {
		parent := p.commits[id]
		if i == 0 {
			first = parent
		}
		parents, result.depth = append(parents, parent.id), max(result.depth, parent.depth+1)
	}
	// A commit that has the record may write the same content again. The exception is a
	// git merge of an old history: it has the record too, but brings the old content back.
	sameParents := slices.Equal(parents, c.Parents)
	hasRecord, err := p.isRecordedIn(p.batch.Objects, c.Tree)
	if err != nil || hasRecord && sameParents {
		return result, err
	}
	s, err := readStep(p.batch.Objects, c, result.depth)
	if err != nil {
		return result, err
	}
	s.hasRecord, s.isWork = hasRecord, c.ID == p.work
	if result.lineage, err = p.follow(s, first.lineage); err != nil {
		return result, err
	}
	edits, touched, err := p.edits(s, first.lineage, result.lineage)
	if err != nil {
		return result, err
	}
	if !first.sameTree || slices.ContainsFunc(s.diffs[0], func(c git.Change) bool { return edits[c.Path] != c.New }) {
		if result.tree, err = p.batch.EditTree(first.tree, edits); err != nil {
			return result, err
		}
	}
	message := p.renameCommits(c.Message)
	if touched && len(parents) <= 1 || p.occursIn(message, 0) {
		message = p.erased(message)
		p.found.Commits++
	}
	if result.sameTree = result.tree == c.Tree; !result.sameTree || !sameParents || message != c.Message {
		result.id, err = p.batch.PutRewritten(c.ID, result.tree, parents, message)
	}
	return result, err
}

// renameCommits replaces the commit IDs in a message, such as a revert's, by their new IDs.
func (p *pass) renameCommits(message string) string {
	return commitID().ReplaceAllStringFunc(message, func(name string) string {
		if named, ok := p.commits[git.IDOrZero(name)]; ok {
			return named.id.String()
		}
		return name
	})
}

var commitID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b[0-9a-f]{40}\b`) })

// erased returns ErasedMessage with only the "This reverts" lines of message, so
// that no commit is reverted twice.
func (p *pass) erased(message string) string {
	reverts := slices.DeleteFunc(revertsLine().FindAllString(message, -1), func(line string) bool { return p.occursIn(line, 0) })
	if len(reverts) == 0 {
		return ErasedMessage
	}
	return ErasedMessage + "\n" + strings.Join(reverts, ".\n") + ".\n"
}

var revertsLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^This reverts commit [0-9a-f]{40}`) })

// edits returns the rewritten changes of s against its first parent, and whether s
// added or removed any forgotten content.
func (p *pass) edits(s step, before, after lineage) (edits map[string]git.Entry, touched bool, err error) {
	edits = make(map[string]git.Entry, len(s.diffs[0]))
	for _, c := range s.diffs[0] {
		if edits[c.Path] = c.New; strings.HasPrefix(c.Path, Dir+"/") {
			continue
		}
		if after.files[c.Path] != none || before.files[c.Path] != none && c.New.IsZero() || p.occursInName(c.Path) {
			if edits[c.Path], err = p.remains(c.Path, c.New, after); err != nil {
				return nil, false, err
			}
			touched, p.found.Files[c.Path] = true, true
			continue
		}
		was, err := p.file(c.Path, c.Old, before.entries)
		if err != nil {
			return nil, false, err
		}
		is, err := p.file(c.Path, c.New, after.entries)
		if err != nil {
			return nil, false, err
		}
		if edits[c.Path] = (git.Entry{Mode: c.New.Mode, ID: is.id}); is.id.IsZero() && !c.New.IsZero() {
			edits[c.Path], touched, p.found.Files[c.Path] = git.Entry{}, true, true
		}
		for _, line := range is.erasedLines {
			p.found.Lines[Line{Path: c.Path, Text: line.Text}] = true
		}
		touched = touched || !slices.EqualFunc(was.erasedLines, is.erasedLines, func(a, b Line) bool { return a.Text == b.Text })
	}
	return edits, touched, nil
}

// remains returns what a stale clone added to a file that is otherwise forgotten, or
// the zero Entry.
func (p *pass) remains(path string, e git.Entry, l lineage) (_ git.Entry, err error) {
	var data []byte
	switch _, isCopy := git.ConflictOf(path); {
	case l.files[path] == part:
		data, err = p.ownLines(path, e, l)
	case !isCopy && p.SectionLines > 0 && e.IsFile() && notes.InTimeline(path):
		data, err = p.batch.Blob(e.ID)
		data = p.laterEvents(data, l.entries)
	}
	if err != nil || data == nil {
		return git.Entry{}, err
	}
	e.ID, err = p.batch.PutBlob(data)
	return e, err
}

// file scrubs one version of a file. entries is that of its commit's lineage.
func (p *pass) file(path string, e git.Entry, entries map[string]bool) (scrubbed, error) {
	key := blobKey{e.ID, notes.InTimeline(path)}
	if !e.IsFile() || len(p.Texts) == 0 && (!key.inTimeline || len(p.entries) == 0) {
		return scrubbed{id: e.ID}, nil
	}
	isShared := len(entries) <= len(p.entries) // with rewordings, the result is for this commit only
	if isShared {
		entries = p.entries
	}
	if result, ok := p.blobs[key]; ok && isShared {
		return result, nil
	}
	data, err := p.batch.Blob(e.ID)
	if err != nil {
		return scrubbed{}, err
	}
	left, erasedLines, isLeft := p.scrub(data, key.inTimeline, entries)
	result := scrubbed{e.ID, erasedLines}
	if !isLeft {
		result.id = git.ID{}
	} else if len(erasedLines) > 0 {
		result.id, err = p.batch.PutBlob(left)
	}
	if isShared {
		p.blobs[key] = result
	}
	return result, err
}
