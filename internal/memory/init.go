package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/text"
)

// GraphFile is the usual name of the graph page, which a vault ignores.
const GraphFile = "memory-graph.html"

// Initialized is what Init found.
type Initialized struct {
	Existed bool     // it was a vault already
	Adopted int      // files that were there
	Remote  string   // normalised
	Tracked bool     // the project's git tracks files in it, which an exclude pattern cannot undo
	Skipped []string // as in Committed
	// Encryption is nil unless it was asked for.
	Encryption *Encryption
}

// Init makes a vault, or adopts a folder of notes and adds at most a README.
// A remote that is not "" replaces the remembered one. Repeating it is safe.
func Init(ctx context.Context, place Place, remote string) (Initialized, error) {
	return InitProtected(ctx, place, remote, Protection{})
}

// InitProtected is Init that also records the encryption for later pushes. Only a
// push can change the recipients of a remote that is already encrypted.
func InitProtected(ctx context.Context, place Place, remote string, p Protection) (Initialized, error) {
	result := Initialized{Existed: IsVault(place.Dir)}
	var err error
	if remote != "" {
		if result.Remote, err = place.normalize(remote); err != nil {
			return result, err
		}
	}
	protect, err := p.prepare(ctx, place, &result)
	if err != nil {
		return result, err
	}
	if err := makeRepo(place); err != nil {
		return result, err
	}
	repo, err := git.Open(place.Dir, place.Env.Get)
	if err != nil {
		return result, err
	}
	defer repo.Close()
	if !result.Existed {
		v := &Vault{Place: place, Repo: repo}
		err = repo.Update(ctx, func(t *git.Txn) error {
			status, err := t.Commit(ctx, func(objects git.Objects, changes []git.Change) (string, error) {
				return "Adopt these notes", v.secretSet(ctx).check(objects, changes, "")
			})
			if err != nil {
				return err
			}
			result.Adopted, result.Skipped = len(status.Paths()), status.Skipped
			if err := repo.ShareBranch(); err != nil {
				return err
			}
			return v.scaffold(ctx, t, status.Paths())
		})
	}
	if err != nil {
		return result, err
	}
	if err := hideFromProject(place.Dir); err != nil {
		return result, err
	}
	result.Tracked = isTracked(place.Dir)
	return result, updateState(ctx, place.Dir, func(s *state) {
		s.Remote = cmp.Or(result.Remote, s.Remote)
		protect(s)
	})
}

// isTracked reports whether the git repository around dir tracks anything in it.
func isTracked(dir string) (tracked bool) {
	if w, ok := git.WorkTreeAround(filepath.Dir(dir), nil); ok {
		prefix := w.Relative(dir) + "/"
		// It is only for a warning, so an index that cannot be read is no failure.
		_ = w.Tracked(func(e git.Staged) { tracked = tracked || strings.HasPrefix(e.Path, prefix) })
	}
	return tracked
}

func makeRepo(place Place) error {
	dir, home := place.Dir, place.Env.Get("HOME")
	if dir == "/" || home != "" && spec.Within(realPath(home), dir) {
		return hint.With(fmt.Errorf("%s is too much to be a vault", dir), "name a folder of notes with --dir")
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return hint.With(fmt.Errorf("%s is a file, not a folder", dir), "name another place with --dir")
	}
	if err := git.Init(dir); err != nil {
		return err
	}
	// Editors' temporary files change constantly and are useless on another machine.
	return exclude(filepath.Join(dir, ".git"),
		".DS_Store", "Thumbs.db", ".*.sw?", "*~", ".#*", "/.trash/", "/.obsidian/workspace*.json", GraphFile)
}

// scaffold commits a README if there is none, and the standard folders if files is empty.
func (v *Vault) scaffold(ctx context.Context, t *git.Txn, files []string) error {
	writes := map[string][]byte{}
	if !exists(filepath.Join(v.Dir, notes.ReadmePath)) && !slices.ContainsFunc(files, func(p string) bool { return strings.EqualFold(p, notes.ReadmePath) }) {
		writes[notes.ReadmePath] = []byte(notes.Readme)
	}
	if len(files) == 0 {
		for _, folder := range notes.Folders() {
			writes[folder+"/.gitkeep"] = nil // git has no empty folders
		}
	}
	return v.apply(ctx, t, notes.Edits{Writes: writes}, "Start the memory")
}

// hideFromProject keeps the vault in dir out of the git repository around it,
// without touching a file that the project shares.
func hideFromProject(dir string) error {
	w, ok := git.WorkTreeAround(filepath.Dir(dir), nil)
	if !ok {
		return nil
	}
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")
	return exclude(w.CommonDir, "/"+literal.Replace(w.Relative(dir))+"/")
}

// exclude adds the patterns that a repository's own list of ignored files lacks.
func exclude(gitDir string, patterns ...string) error {
	path := filepath.Join(gitDir, "info", "exclude")
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	present := strings.Split(string(data), "\n")
	patterns = slices.DeleteFunc(patterns, func(p string) bool { return slices.Contains(present, p) })
	if len(patterns) == 0 {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return durable.WriteFile(realPath(path), []byte(text.Terminated(string(data))+strings.Join(patterns, "\n")+"\n"), 0o644)
}
