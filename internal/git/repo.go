package git

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/safefs"
)

// OwnDir is the directory for sandbox's own files in a repository.
const OwnDir = ".git/sandbox"

const tempDir = OwnDir + "/tmp"

// IsVault reports whether dir holds the state file that marks a memory vault.
func IsVault(dir string) bool { return exists(filepath.Join(dir, OwnDir, "vault.json")) }

// MainBranch is the branch of a new repository.
const MainBranch = "refs/heads/main"

// Repo is a repository with a work tree. It is safe for concurrent use. Packs stay mapped
// until Close, so open a Repo for one task and do not keep it.
type Repo struct {
	Objects
	Dir      string // the work tree
	workTree WorkTree
	store    *objectStore
	temp     string // the path of a temporary file begins with this
}

// Init makes dir a repository. If a whole or partial one is there, Init adds what is missing.
func Init(dir string) error {
	if err := checkLayout(dir); err != nil {
		return err
	}
	for _, sub := range []string{tempDir, ".git/objects/pack", ".git/refs/heads", ".git/info"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o777); err != nil {
			return err
		}
	}
	for _, file := range [][2]string{
		{"config", "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n\tautocrlf = false\n"},
		{"HEAD", "ref: " + MainBranch + "\n"},
	} {
		if path := filepath.Join(dir, ".git", file[0]); !exists(path) {
			if err := durable.WriteFile(path, []byte(file[1]), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

// Open opens the repository that Init made or completed in dir.
func Open(dir string, getenv Getenv) (*Repo, error) {
	if err := checkLayout(dir); err != nil {
		return nil, err
	}
	d := &objectStore{dir: filepath.Join(dir, ".git", "objects")}
	tree, _ := WorkTreeAt(dir, getenv)
	return &Repo{Objects{d.read}, dir, tree, d, filepath.Join(dir, tempDir) + "/"}, d.rescan()
}

// checkLayout refuses the kinds of repository that this package would misread.
func checkLayout(dir string) error {
	settings := readConfig(filepath.Join(dir, ".git", "config"))
	info, err := os.Lstat(filepath.Join(dir, ".git"))
	kind := unsupported(settings)
	switch {
	case err == nil && !info.IsDir():
		kind = "is a submodule or a linked work tree"
	case kind != "":
	case exists(filepath.Join(dir, ".git/shallow")), exists(filepath.Join(dir, ".git/objects/info/alternates")),
		settings.Section("extensions").Option("partialclone") != "", settings.Section("remote").Subsection("origin").HasOption("promisor"):
		kind = "is a clone without all of its history"
	case settings.Section("core").Option("sparsecheckout") == "true",
		readConfig(filepath.Join(dir, ".git", "config.worktree")).Section("core").Option("sparsecheckout") == "true":
		kind = "is a sparse checkout"
	default:
		return nil
	}
	return hint.With(fmt.Errorf("%s %s, which a vault cannot be", dir, kind), "use a plain, full clone, or copy the notes to a new folder")
}

// Close releases the repository's packs.
func (r *Repo) Close() { r.store.close() }

// Has reports whether the repository holds id.
func (r *Repo) Has(id ID) bool {
	p, _ := r.store.locate(id)
	return p != nil || exists(r.store.loosePath(id))
}

func (r *Repo) gitPath(name string) string { return filepath.Join(r.Dir, ".git", name) }

// Head returns the commit that is checked out, which is zero before the first.
func (r *Repo) Head() (ID, error) {
	branch, err := r.branch()
	if err != nil {
		return ID{}, err
	}
	return r.resolve(branch)
}

func (r *Repo) branch() (string, error) {
	head, err := os.Open(r.gitPath("HEAD"))
	if err != nil {
		return "", err
	}
	defer head.Close()
	return r.branchIn(head)
}

func (r *Repo) branchIn(head io.Reader) (string, error) {
	data, err := io.ReadAll(head)
	if err != nil {
		return "", err
	}
	branch, _ := strings.CutPrefix(strings.TrimSpace(string(data)), "ref: ")
	if !strings.HasPrefix(branch, "refs/heads/") || !safefs.ValidPath(branch) {
		return "", hint.With(fmt.Errorf("%s is on no branch", r.Dir), "finish what git is doing there, or run `git switch -` in it")
	}
	return branch, nil
}

func (r *Repo) resolve(branch string) (ID, error) { return readRef(r.gitPath(""), branch) }

// readConfig returns as much of a git configuration file as can be read.
func readConfig(path string) *config.Config {
	settings := config.New()
	if data, err := os.ReadFile(path); err == nil {
		_ = config.NewDecoder(bytes.NewReader(data)).Decode(settings)
	}
	return settings
}

// tempFile returns a new file, which sweepTemp leaves alone until it is closed.
func (r *Repo) tempFile() (*os.File, error) {
	path := r.temp + rand.Text()
	if err := os.WriteFile(path, nil, 0o666); err != nil { // flock.Wait would create it readable only by its owner
		return nil, err
	}
	return flock.Wait(context.Background(), path, flock.Exclusive, nil)
}

// sweepTemp removes the temporary files of killed processes, which may hold content that has
// since been forgotten.
func (r *Repo) sweepTemp() error {
	dir := filepath.Join(r.Dir, tempDir)
	files, _ := os.ReadDir(dir)
	for _, f := range files {
		if unused, err := flock.Try(filepath.Join(dir, f.Name()), flock.Exclusive); err == nil {
			removeTemp(unused)
		}
	}
	return os.MkdirAll(dir, 0o777)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
