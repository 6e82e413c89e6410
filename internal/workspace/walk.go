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
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// listing is the files that git tracks or does not ignore, less the hidden ones.
type listing struct {
	files  []listed // sorted
	hidden []Hidden
	repos  []repo
}

type listed struct {
	stat
	// vouched means that it is tracked or included, and so goes even if it holds a key.
	vouched bool
}

// repo is a work tree at or below the top.
type repo struct {
	path string // "" or ending in "/"
	git.WorkTree
}

// walker makes a listing, on either side. It reads no file but git's own.
type walker struct {
	dir string
	bounds
	// known is listed even if it is ignored, like what git tracks. It is sorted.
	known []string
	// isGuest lets through what looks secret, such as a new .env.example.
	isGuest bool

	group  *errgroup.Group
	now    time.Time
	device uint64 // of dir

	mu sync.Mutex
	listing
	count, bytes int64
}

// place is a folder on the way down.
type place struct {
	path   string // "" or ending in "/"
	inRepo string // the same, from the top of its work tree
	ignore git.Patterns
	// What is below it, named as from the top of its work tree and as from ours.
	tracked, known []string
	// What its files are unless a rule says otherwise.
	ignored, hidden, included bool

	files    []listed
	children []*place
}

func (p Project) list(ctx context.Context) (listing, error) {
	if err := p.checkPlace(); err != nil {
		return listing{}, err
	}
	rules, outer := p.rules()
	top := topPlace(rules)
	if rules.Prefix != "" {
		var err error
		if top.tracked, err = trackedBy(outer); err != nil {
			return listing{}, err
		}
	}
	return (&walker{dir: p.Dir, bounds: p.bounds()}).walk(ctx, top)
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

func trackedBy(w git.WorkTree) (paths []string, err error) {
	err = w.Tracked(func(e git.Staged) { paths = append(paths, e.Path) })
	return paths, err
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
	dir, err := os.OpenFile(filepath.Join(w.dir, p.path), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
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
		if err := w.enterRepo(p, dir.Name()); err != nil {
			return err
		}
	} else if p.path != "" && !w.isGuest && isGitDirectory(names) && !has(p.tracked, p.inRepo+"HEAD") {
		w.leaveOut(p.path, GitDirectory) // its config may hold a token
		return nil
	}
	if slices.Contains(names, ".gitignore") {
		p.ignore = p.ignore.With(readIgnore(dir), p.inRepo)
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
		if !git.ValidPath(names[0]) || w.isPrivate(path) {
			continue
		}
		if isDir := st.Mode&unix.S_IFMT == unix.S_IFDIR; isDir && w.isGuest && st.Dev != w.device {
			w.leaveOut(path+"/", Unreadable) // what a mount covers is not deleted, nor is what it holds new
		} else if isDir {
			w.addFolder(p, path, names[0])
		} else if f := (listed{stat: statOf(path, &st, w.now)}); !f.IsZero() && w.admit(p, &f, names[0]) {
			p.files, bytes = append(p.files, f), bytes+f.size
		}
	}
	return w.charge(len(p.files), bytes)
}

// readIgnore follows no link, like git.
func readIgnore(dir *os.File) string {
	name := filepath.Join(dir.Name(), ".gitignore")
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
	if p.tracked, err = trackedBy(tree); w.isGuest {
		err = nil // a wrecked index must not keep the files from coming home
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.repos = append(w.repos, repo{p.path, tree})
	return err
}

func (p *place) nameInRepo(path, name string) string {
	if p.inRepo == p.path {
		return path
	}
	return p.inRepo + name
}

func (w *walker) addFolder(p *place, path, name string) {
	inRepo := p.nameInRepo(path, name)
	child := &place{path: path + "/", inRepo: inRepo + "/", ignore: p.ignore, tracked: below(p.tracked, inRepo), known: below(p.known, path)}
	why := Reason("")
	switch {
	case w.include.Match(path, true):
		child.included = true
	case p.hidden:
		child.hidden = true
	case w.hide.Match(path, true):
		child.hidden, why = true, Pattern
	case has(p.tracked, inRepo): // a submodule
	case !w.isGuest && isEnvName(name):
		child.ignored, why = true, EnvFile
	default:
		child.included = p.included
		child.ignored = !p.included && (p.ignored || p.ignore.Match(inRepo, true))
	}
	if why != "" {
		w.leaveOut(child.path, why)
	}
	if !child.hidden && (!child.ignored || len(child.tracked)+len(child.known) > 0) || w.include.NamesBelow(path) {
		p.children = append(p.children, child)
	}
}

// admit decides on a file. One that looks secret needs a rule that names it,
// and not just its folder.
func (w *walker) admit(p *place, f *listed, name string) bool {
	inRepo := p.nameInRepo(f.path, name)
	switch {
	case w.include.Match(f.path, false):
	case p.hidden:
		return false
	case w.hide.Match(f.path, false):
		w.leaveOut(f.path, Pattern)
		return false
	case has(p.tracked, inRepo), has(p.known, f.path):
	case !w.isGuest && secretName(name) != "":
		w.leaveOut(f.path, secretName(name))
		return false
	default:
		return p.included || !p.ignored && !p.ignore.Match(inRepo, false)
	}
	f.vouched = true
	return true
}

func has(sorted []string, path string) bool {
	_, ok := slices.BinarySearch(sorted, path)
	return ok
}

// below returns the part of a sorted list that is inside dir.
func below(sorted []string, dir string) []string {
	first, _ := slices.BinarySearch(sorted, dir+"/")
	end, _ := slices.BinarySearch(sorted, dir+string('/'+1))
	return sorted[first:end]
}

func (w *walker) leaveOut(path string, why Reason) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hidden = append(w.hidden, Hidden{path, why})
}

// charge ends the walk as soon as it is past a limit.
func (w *walker) charge(files int, bytes int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count, w.bytes = w.count+int64(files), w.bytes+bytes; w.count > maxFiles || w.bytes > maxBytes {
		err := fmt.Errorf("%s has more than %d files or %v that git does not ignore", w.dir, maxFiles, config.Size(maxBytes))
		return hint.With(err, "list the large folders in .gitignore, or as hide under [workspace] in %s", config.FileName)
	}
	return nil
}
