package filetree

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
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// isGitDirectory reports whether a folder with these sorted names is a git directory, such as
// a bare repository.
func isGitDirectory(names []string) bool {
	return HasPath(names, "HEAD") && (HasPath(names, "objects") && HasPath(names, "refs") || HasPath(names, "commondir"))
}

// Listing is the files that git tracks or does not ignore, less the hidden ones.
type Listing struct {
	Files  []ListedFile // sorted
	Hidden []hide.Path
	Repos  []Repo // outermost first
	// Ignored has the files, and with a final "/" the folders, that git's rules excluded.
	Ignored []string
	// Folders is filled only for an output.
	Folders []File
}

// ListedFile is a file that belongs in the other side's copy.
type ListedFile struct {
	Stat
	// Exempt means that the file is tracked or included, so it is sent even if it holds a
	// secret.
	Exempt bool
	// Encrypted means that Entry describes the encrypted form that git stores, and not the
	// working file.
	Encrypted bool
}

// Repo is a work tree inside the project, or the larger work tree that contains the project.
type Repo struct {
	Path string // "" or ending in "/"
	// Prefix is where the project lies in a larger work tree, ending in "/".
	Prefix string
	git.WorkTree
	// AttributeRules are those of its .gitattributes files, outermost first.
	AttributeRules git.Attributes
	// Skipped are the entries of its index whose files git does not look at, as in a sparse checkout.
	Skipped []string
}

// GitPath converts a path relative to the project into one relative to the work tree.
func (r *Repo) GitPath(path string) string { return r.Prefix + strings.TrimPrefix(path, r.Path) }

// ProjectPath is the reverse of GitPath. It reports false for what is outside the project.
func (r *Repo) ProjectPath(name string) (string, bool) {
	rest, ok := strings.CutPrefix(name, r.Prefix)
	return r.Path + rest, ok
}

// ReadIndex returns the paths that git tracks.
func (r *Repo) ReadIndex() (paths []string, err error) {
	err = r.Tracked(func(e git.Staged) {
		if paths = append(paths, e.Path); e.Skipped || e.Assumed {
			r.Skipped = append(r.Skipped, e.Path)
		}
	})
	return paths, err
}

// Walker makes a Listing, on either side. It reads only git's own files, such as the index and
// .gitignore.
type Walker struct {
	Dir    string
	Getenv git.Getenv
	hide.Rules
	// Known is a sorted list of paths that are listed even if they are ignored, like tracked
	// files.
	Known []string
	// IsGuest also lists files whose names look secret, such as a new .env.example.
	IsGuest bool
	// OnceIgnored is a sorted list of paths that were ignored earlier, and still count as
	// ignored.
	OnceIgnored []string
	// Only, if set, limits the walk to these paths. IsOutput lists them even if they are
	// ignored.
	Only     Scope
	IsOutput bool
	// BeforeRead, if set, is called with the path of each folder, from several goroutines.
	BeforeRead func(path string)

	group  *errgroup.Group
	now    time.Time
	device uint64 // of dir

	mu sync.Mutex
	Listing
	Entered      []*Repo
	count, bytes int64
}

// WalkDir is a folder that a Walker visits, with the rules that apply in it.
type WalkDir struct {
	path   string // "" or ending in "/"
	inRepo string // the same, from the top of its work tree
	ignore git.Patterns
	Repo   *Repo // nil outside any
	// The paths below this folder: tracked is relative to the work tree, and known to the
	// project.
	Tracked, known []string
	// The defaults for this folder's files, which a rule can override.
	ignored, hidden, included bool

	files    []ListedFile
	children []*WalkDir
}

// NewTopDir returns the folder at which a walk starts, with the ignore rules of an enclosing
// work tree.
func NewTopDir(rules wire.SurveyRequest) *WalkDir {
	top := &WalkDir{inRepo: string(rules.Prefix)}
	for _, outer := range rules.Outer {
		top.ignore = top.ignore.With(string(outer[1]), string(outer[0]))
	}
	return top
}

// Walk lists the files below top.
func (w *Walker) Walk(ctx context.Context, top *WalkDir) (Listing, error) {
	var st unix.Stat_t
	_ = unix.Stat(w.Dir, &st) // reading the directory reports any error
	w.now, w.device, top.known = time.Now(), st.Dev, w.Known
	w.group, ctx = errgroup.WithContext(ctx)
	w.group.SetLimit(2 * runtime.GOMAXPROCS(0))
	w.group.Go(func() error { return w.descend(ctx, top) })
	if err := w.group.Wait(); err != nil {
		return Listing{}, err
	}
	w.Files = top.collect(make([]ListedFile, 0, w.count))
	for _, r := range w.Entered {
		w.Repos = append(w.Repos, *r)
	}
	slices.SortFunc(w.Repos, func(a, b Repo) int { return strings.Compare(a.Path, b.Path) })
	return w.Listing, nil
}

// collect appends the files below p, sorted by whole path.
func (p *WalkDir) collect(all []ListedFile) []ListedFile {
	slices.SortFunc(p.children, func(a, b *WalkDir) int { return strings.Compare(a.path, b.path) })
	files := p.files
	for _, child := range p.children {
		before := sort.Search(len(files), func(i int) bool { return files[i].Path > child.path })
		all, files = child.collect(append(all, files[:before]...)), files[before:]
	}
	return append(all, files...)
}

func (w *Walker) descend(ctx context.Context, p *WalkDir) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if w.BeforeRead != nil {
		w.BeforeRead(p.path)
	}
	switch err := w.read(p); {
	case err == nil:
	case p.path != "" && errors.Is(err, fs.ErrPermission):
		w.noteHidden(p.path, hide.Unreadable)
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
func (w *Walker) read(p *WalkDir) error {
	flags := os.O_RDONLY | unix.O_DIRECTORY | unix.O_NONBLOCK
	if !w.followsLink(strings.TrimSuffix(p.path, "/")) {
		flags |= unix.O_NOFOLLOW
	}
	dir, err := os.OpenFile(filepath.Join(w.Dir, p.path), flags, 0)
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
		if p.path != "" && git.IsVault(dir.Name()) {
			w.noteHidden(p.path, hide.Vault)
			return nil
		}
		if tree, ok := git.WorkTreeAt(dir.Name(), w.Getenv); ok && w.IsGuest && !w.IsOutput && p.path != "" && tree.IsLinked() && len(p.known) == 0 {
			return nil // a work tree that the guest added; its commits arrive as a branch
		}
		if err := w.enterRepo(p, dir.Name()); err != nil {
			return err
		}
	} else if p.path != "" && !w.IsGuest && isGitDirectory(names) && !HasPath(p.Tracked, p.inRepo+"HEAD") {
		w.noteHidden(p.path, hide.GitDirectory) // its config may hold a token
		return nil
	}
	if slices.Contains(names, ".gitignore") {
		p.ignore = p.ignore.With(ReadRules(filepath.Join(dir.Name(), ".gitignore")), p.inRepo)
	}
	if !w.IsGuest && p.Repo != nil && HasPath(names, ".gitattributes") {
		text := ReadRules(filepath.Join(dir.Name(), ".gitattributes"))
		w.mu.Lock()
		p.Repo.AttributeRules = p.Repo.AttributeRules.With(text, p.inRepo)
		w.mu.Unlock()
	}
	if w.Only != nil && !w.Only.Covers(strings.TrimSuffix(p.path, "/")) {
		names = slices.DeleteFunc(names, func(name string) bool { return !HasPath(w.Only, p.path+name) && !w.Only.HasBelow(p.path+name) })
	}
	var bytes int64
	p.files = make([]ListedFile, 0, len(names))
	for fd := int(dir.Fd()); len(names) > 0; names = names[1:] {
		var st unix.Stat_t
		if err := unix.Fstatat(fd, names[0], &st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return &fs.PathError{Op: "stat", Path: filepath.Join(dir.Name(), names[0]), Err: err}
		}
		path := p.path + names[0]
		if !safefs.ValidPath(names[0]) || w.IsPrivate(path) || w.followsLink(path) && unix.Fstatat(fd, names[0], &st, 0) != nil {
			continue
		}
		if isDir := st.Mode&unix.S_IFMT == unix.S_IFDIR; isDir && w.IsGuest && !w.IsOutput && st.Dev != w.device {
			w.noteHidden(path+"/", hide.Unreadable) // a mount: neither the files that it covers nor its own count as changes
		} else if isDir {
			w.addFolder(p, path, names[0], st.Mode)
		} else if f := (ListedFile{Stat: NewStat(path, &st, w.now)}); !f.IsZero() && (w.Only == nil || w.Only.Covers(path)) && w.includeFile(p, &f, names[0]) {
			p.files, bytes = append(p.files, f), bytes+f.Size
		}
	}
	return w.addToTotals(len(p.files), bytes)
}

// followsLink reports whether path leads to an output, and so may be a link, like bazel-bin.
func (w *Walker) followsLink(path string) bool { return w.IsOutput && w.Only.HasBelow(path) }

// ReadRules reads a file such as .gitignore. It follows no link, like git.
func ReadRules(name string) string {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > MaxText {
		return ""
	}
	lines, _ := os.ReadFile(name)
	return string(lines)
}

// enterRepo resets the ignore rules and tracked files on entering a submodule or other nested
// work tree.
func (w *Walker) enterRepo(p *WalkDir, dir string) (err error) {
	tree, ok := git.WorkTreeAt(dir, w.Getenv)
	// An ignored work tree is visited only for the files that include names.
	if !ok || p.hidden || p.ignored && !w.IsGuest {
		return nil
	}
	p.inRepo, p.ignored, p.ignore = "", false, git.Patterns{}.With(tree.Excludes(), "")
	p.Repo = &Repo{Path: p.path, WorkTree: tree}
	if p.Tracked, err = p.Repo.ReadIndex(); w.IsGuest {
		err = nil // a damaged index must not stop the files from being applied
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Entered = append(w.Entered, p.Repo)
	return err
}

func (p *WalkDir) nameInRepo(path, name string) string {
	if p.inRepo == p.path {
		return path
	}
	return p.inRepo + name
}

func (w *Walker) addFolder(p *WalkDir, path, name string, mode uint32) {
	inRepo := p.nameInRepo(path, name)
	child := &WalkDir{
		path: path + "/", inRepo: inRepo + "/", ignore: p.ignore, Repo: p.Repo,
		Tracked: below(p.Tracked, inRepo), known: below(p.known, path),
	}
	why, byGit := hide.Reason(""), false
	switch {
	case w.IsOutput:
		child.included = true
		w.mu.Lock()
		w.Folders = append(w.Folders, File{Path: path, Stamp: uint64(mode)})
		w.mu.Unlock()
	case w.IncludePatterns.Match(path, true):
		child.included = true
	case p.hidden:
		child.hidden = true
	case w.HidePatterns.Match(path, true):
		child.hidden, why = true, hide.Pattern
	case HasPath(p.Tracked, inRepo): // a submodule
	case !w.IsGuest && hide.ByFolder(name) != "":
		child.ignored, why = true, hide.ByFolder(name)
	case p.included:
		child.included = true
	case p.ignored || p.ignore.Match(inRepo, true):
		child.ignored, byGit = true, true
	case HasPath(w.OnceIgnored, child.path):
		child.ignored, byGit, why = true, true, hide.OnceIgnored
	}
	if !child.hidden && (!child.ignored || len(child.Tracked)+len(child.known) > 0) || w.IncludePatterns.NamesBelow(path) {
		if p.children = append(p.children, child); byGit {
			return // each of its files is noted
		}
	}
	if why != "" {
		w.noteHidden(child.path, why)
	}
	if byGit {
		w.noteIgnored(child.path)
	}
}

// includeFile reports whether to list a file. A file whose name looks secret needs an include
// rule for the file itself; one for its folder is not enough.
func (w *Walker) includeFile(p *WalkDir, f *ListedFile, name string) bool {
	inRepo := p.nameInRepo(f.Path, name)
	switch {
	case w.IsOutput, w.IncludePatterns.Match(f.Path, false):
	case p.hidden:
		return false
	case w.HidePatterns.Match(f.Path, false):
		w.noteHidden(f.Path, hide.Pattern)
		return false
	case !w.IsGuest && p.Repo != nil && HasPath(p.Repo.Skipped, inRepo):
		return true // people keep local secrets in such a file, so its content is checked
	case HasPath(p.Tracked, inRepo), HasPath(p.known, f.Path):
	case !w.IsGuest && hide.ByName(f.Path) != "":
		w.noteHidden(f.Path, hide.ByName(f.Path))
		return false
	case p.included:
		return true
	case p.ignored || p.ignore.Match(inRepo, false):
		w.noteIgnored(f.Path)
		return false
	case HasPath(w.OnceIgnored, f.Path):
		w.noteHidden(f.Path, hide.OnceIgnored)
		w.noteIgnored(f.Path)
		return false
	default:
		return true
	}
	f.Exempt = true
	return true
}

func (w *Walker) noteIgnored(path string) {
	if !w.IsGuest {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.Ignored = append(w.Ignored, path)
	}
}

func (w *Walker) noteHidden(path string, why hide.Reason) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Hidden = append(w.Hidden, hide.Path{Path: path, Reason: why})
}

// addToTotals fails once the walk exceeds a limit. The byte limit applies only on the host, so
// that one large file in a guest does not stop the others from being applied.
func (w *Walker) addToTotals(files int, bytes int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count, w.bytes = w.count+int64(files), w.bytes+bytes; w.count > MaxFiles || w.bytes > MaxBytes && !w.IsGuest && w.Only == nil {
		err := fmt.Errorf("%s has more than %d files or %v that git does not ignore", w.Dir, MaxFiles, spec.Size(MaxBytes))
		return hint.With(err, "list the large folders in .gitignore, or as hide under [workspace] in %s", config.FileName)
	}
	return nil
}

// The most that a project may hold, and so the most that a guest may send.
const (
	MaxFiles = 200_000
	MaxBytes = int64(4 * spec.GiB)
)
