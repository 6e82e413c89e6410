package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// listing is the files that git tracks or does not ignore, less the hidden ones.
type listing struct {
	files  []listed // sorted
	hidden []Hidden
	repos  []repo // outermost first
	// ignored is the files, and with a final "/" the folders, that git's rules have kept out.
	ignored []string
	// folders is those of an output.
	folders []file
}

type listed struct {
	stat
	// vouched means that it is tracked or included, and so goes even if it holds a key.
	vouched bool
	// sealed means that the Entry is not the file's, but the encrypted form that git stores.
	sealed bool
}

// repo is a work tree at or below the top, or the one that the project is a part of.
type repo struct {
	path string // "" or ending in "/"
	// prefix is where the project lies in a larger work tree, ending in "/".
	prefix string
	git.WorkTree
	// attributes are those of its .gitattributes files, outermost first.
	attributes git.Attributes
	// skipped are the entries of its index whose files git does not look at, as in a sparse checkout.
	skipped []string
}

// nameOf returns a path of the project as git names it.
func (r *repo) nameOf(path string) string { return r.prefix + strings.TrimPrefix(path, r.path) }

// pathOf is the reverse of nameOf. It reports false for what is outside the project.
func (r *repo) pathOf(name string) (string, bool) {
	rest, ok := strings.CutPrefix(name, r.prefix)
	return r.path + rest, ok
}

// readIndex returns the paths that git tracks.
func (r *repo) readIndex() (paths []string, err error) {
	err = r.Tracked(func(e git.Staged) {
		if paths = append(paths, e.Path); e.Skipped || e.Assumed {
			r.skipped = append(r.skipped, e.Path)
		}
	})
	return paths, err
}

// walker makes a listing, on either side. It reads no file but git's own.
type walker struct {
	dir string
	bounds
	// known is listed even if it is ignored, like what git tracks. It is sorted.
	known []string
	// isGuest lets through what looks secret, such as a new .env.example.
	isGuest bool
	// keptOut is what was ignored before, and counts as ignored. It is sorted.
	keptOut []string
	// only, if set, is all that is looked at. isOutput takes that even if it is ignored.
	only     scope
	isOutput bool

	group  *errgroup.Group
	now    time.Time
	device uint64 // of dir

	mu sync.Mutex
	listing
	entered      []*repo
	count, bytes int64
}

// place is a folder on the way down.
type place struct {
	path   string // "" or ending in "/"
	inRepo string // the same, from the top of its work tree
	ignore git.Patterns
	repo   *repo // nil outside any
	// What is below it, named as from the top of its work tree and as from ours.
	tracked, known []string
	// What its files are unless a rule says otherwise.
	ignored, hidden, included bool

	files    []listed
	children []*place
}

// list looks at all of the project unless only is set.
func (p Project) list(ctx context.Context, only scope, keptOut []file) (listing, error) {
	if err := p.checkPlace(); err != nil && only == nil {
		return listing{}, err
	}
	rules, outer := p.rules()
	w, top := &walker{dir: p.Dir, bounds: p.bounds(), only: only}, topPlace(rules)
	for _, f := range keptOut {
		if f.stamp != flagSealed {
			w.keptOut = append(w.keptOut, f.path)
		}
	}
	if rules.Prefix != "" {
		top.repo = &repo{prefix: string(rules.Prefix), WorkTree: outer}
		for _, ignored := range rules.Outer[1:] {
			dir := string(ignored[0])
			top.repo.attributes = top.repo.attributes.With(readRules(filepath.Join(outer.Top, dir, ".gitattributes")), dir)
		}
		var err error
		if top.tracked, err = top.repo.readIndex(); err != nil {
			return listing{}, err
		}
		w.entered = append(w.entered, top.repo)
	}
	return w.walk(ctx, top)
}

// rules returns what a guest must be told to list its files as the host would,
// and the work tree of which the project is a part, if it is.
func (p Project) rules() (wire.SurveyRequest, git.WorkTree) {
	rules := wire.SurveyRequest{Hide: p.Hide, Include: p.Include}
	outer, ok := git.WorkTreeAround(p.Dir)
	// A repository of dotfiles says nothing of the projects in a home directory.
	if !ok || outer.Top == p.Dir || (Project{Dir: outer.Top}).checkPlace() != nil {
		return rules, outer
	}
	prefix, _ := within(outer.Top, p.Dir)
	rules.Outer = [][2]wire.String{{"", wire.String(outer.Excludes())}}
	for name := range strings.SplitSeq(prefix, "/") {
		lines, _ := os.ReadFile(filepath.Join(outer.Top, string(rules.Prefix), ".gitignore"))
		rules.Outer = append(rules.Outer, [2]wire.String{rules.Prefix, wire.String(lines)})
		rules.Prefix += wire.String(name + "/")
	}
	return rules, outer
}

func topPlace(rules wire.SurveyRequest) *place {
	top := &place{inRepo: string(rules.Prefix)}
	for _, outer := range rules.Outer {
		top.ignore = top.ignore.With(string(outer[1]), string(outer[0]))
	}
	return top
}

func (w *walker) walk(ctx context.Context, top *place) (listing, error) {
	var st unix.Stat_t
	_ = unix.Stat(w.dir, &st) // reading it says what is wrong
	w.now, w.device, top.known = time.Now(), st.Dev, w.known
	w.group, ctx = errgroup.WithContext(ctx)
	w.group.SetLimit(2 * runtime.GOMAXPROCS(0))
	w.group.Go(func() error { return w.descend(ctx, top) })
	if err := w.group.Wait(); err != nil {
		return listing{}, err
	}
	w.files = top.collect(make([]listed, 0, w.count))
	for _, r := range w.entered {
		w.repos = append(w.repos, *r)
	}
	slices.SortFunc(w.repos, func(a, b repo) int { return strings.Compare(a.path, b.path) })
	return w.listing, nil
}

// collect appends in the order of whole paths, in which folders sit among files.
func (p *place) collect(all []listed) []listed {
	slices.SortFunc(p.children, func(a, b *place) int { return strings.Compare(a.path, b.path) })
	files := p.files
	for _, child := range p.children {
		before := sort.Search(len(files), func(i int) bool { return files[i].path > child.path })
		all, files = child.collect(append(all, files[:before]...)), files[before:]
	}
	return append(all, files...)
}

func (w *walker) descend(ctx context.Context, p *place) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	switch err := w.read(p); {
	case err == nil:
	case p.path != "" && errors.Is(err, fs.ErrPermission):
		w.leaveOut(p.path, Unreadable)
	case p.path == "" || !errors.Is(err, fs.ErrNotExist): // it may just have been moved
		return err
	}
	for _, child := range p.children {
		if descend := func() error { return w.descend(ctx, child) }; !w.group.TryGo(descend) {
			if err := descend(); err != nil {
				return err
			}
		}
	}
	return nil
}

// read fills in p for its own entries.
func (w *walker) read(p *place) error {
	flags := os.O_RDONLY | unix.O_DIRECTORY | unix.O_NONBLOCK
	if !w.followsLink(strings.TrimSuffix(p.path, "/")) {
		flags |= unix.O_NOFOLLOW
	}
	dir, err := os.OpenFile(filepath.Join(w.dir, p.path), flags, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return err
	}
	slices.Sort(names)
	if slices.Contains(names, ".git") {
		if p.path != "" && memory.IsVault(dir.Name()) {
			w.leaveOut(p.path, Vault)
			return nil
		}
		if tree, ok := git.WorkTreeAt(dir.Name()); ok && w.isGuest && !w.isOutput && p.path != "" && tree.IsLinked() && len(p.known) == 0 {
			return nil // the guest has made it, and its commits come as a branch
		}
		if err := w.enterRepo(p, dir.Name()); err != nil {
			return err
		}
	} else if p.path != "" && !w.isGuest && isGitDirectory(names) && !has(p.tracked, p.inRepo+"HEAD") {
		w.leaveOut(p.path, GitDirectory) // its config may hold a token
		return nil
	}
	if slices.Contains(names, ".gitignore") {
		p.ignore = p.ignore.With(readRules(filepath.Join(dir.Name(), ".gitignore")), p.inRepo)
	}
	if !w.isGuest && p.repo != nil && has(names, ".gitattributes") {
		text := readRules(filepath.Join(dir.Name(), ".gitattributes"))
		w.mu.Lock()
		p.repo.attributes = p.repo.attributes.With(text, p.inRepo)
		w.mu.Unlock()
	}
	if w.only != nil && !w.only.covers(strings.TrimSuffix(p.path, "/")) {
		names = slices.DeleteFunc(names, func(name string) bool { return !has(w.only, p.path+name) && !w.only.leadsThrough(p.path+name) })
	}
	var bytes int64
	p.files = make([]listed, 0, len(names))
	for fd := int(dir.Fd()); len(names) > 0; names = names[1:] {
		var st unix.Stat_t
		if err := unix.Fstatat(fd, names[0], &st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return &fs.PathError{Op: "stat", Path: filepath.Join(dir.Name(), names[0]), Err: err}
		}
		path := p.path + names[0]
		if !git.ValidPath(names[0]) || w.isPrivate(path) || w.followsLink(path) && unix.Fstatat(fd, names[0], &st, 0) != nil {
			continue
		}
		if isDir := st.Mode&unix.S_IFMT == unix.S_IFDIR; isDir && w.isGuest && !w.isOutput && st.Dev != w.device {
			w.leaveOut(path+"/", Unreadable) // what a mount covers is not deleted, nor is what it holds new
		} else if isDir {
			w.addFolder(p, path, names[0], st.Mode)
		} else if f := (listed{stat: statOf(path, &st, w.now)}); !f.IsZero() && (w.only == nil || w.only.covers(path)) && w.admit(p, &f, names[0]) {
			p.files, bytes = append(p.files, f), bytes+f.size
		}
	}
	return w.charge(len(p.files), bytes)
}

// followsLink reports whether path is on the way to an output, such as bazel-bin is.
func (w *walker) followsLink(path string) bool { return w.isOutput && w.only.leadsThrough(path) }

// readRules reads a file such as .gitignore. It follows no link, like git.
func readRules(name string) string {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxText {
		return ""
	}
	lines, _ := os.ReadFile(name)
	return string(lines)
}

// enterRepo starts afresh in a submodule, or any other work tree within.
func (w *walker) enterRepo(p *place, dir string) (err error) {
	tree, ok := git.WorkTreeAt(dir)
	// An ignored one is visited only for the files that are named in it.
	if !ok || p.hidden || p.ignored && !w.isGuest {
		return nil
	}
	p.inRepo, p.ignored, p.ignore = "", false, git.Patterns{}.With(tree.Excludes(), "")
	p.repo = &repo{path: p.path, WorkTree: tree}
	if p.tracked, err = p.repo.readIndex(); w.isGuest {
		err = nil // a wrecked index must not keep the files from coming home
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entered = append(w.entered, p.repo)
	return err
}

func (p *place) nameInRepo(path, name string) string {
	if p.inRepo == p.path {
		return path
	}
	return p.inRepo + name
}

func (w *walker) addFolder(p *place, path, name string, mode uint32) {
	inRepo := p.nameInRepo(path, name)
	child := &place{
		path: path + "/", inRepo: inRepo + "/", ignore: p.ignore, repo: p.repo,
		tracked: below(p.tracked, inRepo), known: below(p.known, path),
	}
	why, byGit := Reason(""), false
	switch {
	case w.isOutput:
		child.included = true
		w.mu.Lock()
		w.folders = append(w.folders, file{path: path, stamp: uint64(mode)})
		w.mu.Unlock()
	case w.include.Match(path, true):
		child.included = true
	case p.hidden:
		child.hidden = true
	case w.hide.Match(path, true):
		child.hidden, why = true, Pattern
	case has(p.tracked, inRepo): // a submodule
	case !w.isGuest && secretFolder(name) != "":
		child.ignored, why = true, secretFolder(name)
	case p.included:
		child.included = true
	case p.ignored || p.ignore.Match(inRepo, true):
		child.ignored, byGit = true, true
	case has(w.keptOut, child.path):
		child.ignored, byGit, why = true, true, OnceIgnored
	}
	if !child.hidden && (!child.ignored || len(child.tracked)+len(child.known) > 0) || w.include.NamesBelow(path) {
		if p.children = append(p.children, child); byGit {
			return // each of its files is noted
		}
	}
	if why != "" {
		w.leaveOut(child.path, why)
	}
	if byGit {
		w.noteIgnored(child.path)
	}
}

// admit decides on a file. One that looks secret needs a rule that names it,
// and not just its folder.
func (w *walker) admit(p *place, f *listed, name string) bool {
	inRepo := p.nameInRepo(f.path, name)
	switch {
	case w.isOutput, w.include.Match(f.path, false):
	case p.hidden:
		return false
	case w.hide.Match(f.path, false):
		w.leaveOut(f.path, Pattern)
		return false
	case !w.isGuest && p.repo != nil && has(p.repo.skipped, inRepo):
		return true // people keep local secrets in such a file, so its content is judged
	case has(p.tracked, inRepo), has(p.known, f.path):
	case !w.isGuest && secretName(f.path) != "":
		w.leaveOut(f.path, secretName(f.path))
		return false
	case p.included:
		return true
	case p.ignored || p.ignore.Match(inRepo, false):
		w.noteIgnored(f.path)
		return false
	case has(w.keptOut, f.path):
		w.leaveOut(f.path, OnceIgnored)
		w.noteIgnored(f.path)
		return false
	default:
		return true
	}
	f.vouched = true
	return true
}

func (w *walker) noteIgnored(path string) {
	if !w.isGuest {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ignored = append(w.ignored, path)
	}
}

func (w *walker) leaveOut(path string, why Reason) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hidden = append(w.hidden, Hidden{path, why})
}

// charge ends the walk as soon as it is past a limit. The limit on bytes is for
// what is sent: a large file in a guest must not keep the others from coming home.
func (w *walker) charge(files int, bytes int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count, w.bytes = w.count+int64(files), w.bytes+bytes; w.count > maxFiles || w.bytes > maxBytes && !w.isGuest && w.only == nil {
		err := fmt.Errorf("%s has more than %d files or %v that git does not ignore", w.dir, maxFiles, spec.Size(maxBytes))
		return hint.With(err, "list the large folders in .gitignore, or as hide under [workspace] in %s", config.FileName)
	}
	return nil
}
