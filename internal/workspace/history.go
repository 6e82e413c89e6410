package workspace

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/memory/git"
)

// Our files in a guest's .git. Each holds a position.
const (
	hostFile     = "sandbox/host.json"     // the host's
	followedFile = "sandbox/followed.json" // as much of that as the guest has taken over
)

// hostRemote has the host's branches in a guest, even those that the guest has moved.
const hostRemote = "refs/remotes/host/"

const positionVersion = 1

// position is where a repository stands.
type position struct {
	Version int               `json:"version"`
	Head    string            `json:"head"`
	Refs    map[string]string `json:"refs"`
	// Absent are the hidden paths, which git is not to take for deleted.
	Absent []string `json:"absent,omitempty"`
	// Index is the digest of the index as long as that is the host's.
	Index string `json:"index,omitempty"`
}

// history is a repository on its way to a guest. Whatever its layout here, it
// becomes a plain .git there, made only of what is named in this file.
type history struct {
	repo repo
	position
	fingerprint string
	objects     map[string]string // where each file is here, by its name in .git
	obstacle    string
}

// changedHistories returns the repositories that have moved since they were sent.
func (w *Workspace) changedHistories(repos []repo, hidden []Hidden, b *baseline) (changed []*history, err error) {
	for _, r := range repos {
		h := &history{repo: r, position: position{Head: r.Head()}}
		if h.Refs, err = sharedRefs(r.WorkTree); err != nil {
			return nil, err
		}
		for _, hide := range hidden {
			if name, ok := strings.CutPrefix(hide.Path, r.path); ok && (hide.Reason == Pattern || hide.Reason == Unreadable) {
				h.Absent = append(h.Absent, name)
			}
		}
		if h.fingerprint = fmt.Sprintf("%x", sha256.Sum256(h.encode())); h.fingerprint != b.Histories[r.path] {
			changed = append(changed, h)
		}
	}
	return changed, nil
}

// sharedRefs leaves out the stash, and what other tools keep among the refs.
func sharedRefs(w git.WorkTree) (map[string]string, error) {
	all, err := w.Refs()
	refs := map[string]string{}
	for name, id := range all {
		if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok {
			refs[name], refs[hostRemote+branch] = id, id
		} else if name == "HEAD" || strings.HasPrefix(name, "refs/tags/") || strings.HasPrefix(name, "refs/remotes/") && !strings.HasPrefix(name, hostRemote) {
			refs[name] = id
		}
	}
	return refs, err
}

func (p position) encode() []byte {
	p.Version = positionVersion
	data, _ := json.Marshal(p) // it is only strings
	return data
}

// indexDigest changes with what is staged, and not when git merely refreshes the index.
func indexDigest(w git.WorkTree) (string, error) {
	sum := sha256.New()
	err := w.Tracked(func(e git.Staged) {
		_, _ = sum.Write(appendRecord(nil, file{path: e.Path, Entry: e.Entry}))
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

var objectName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([0-9a-f]{2}/[0-9a-f]{38}|pack/[a-z]+-[0-9a-f]+\.(pack|idx|promisor))$`)
})

// gather finds the files of objects. They are sent as they are, since choosing
// among the objects would mean reading the whole history.
func (h *history) gather() error {
	if why := h.repo.Exotic(); why != "" {
		h.obstacle = "it " + why
		return nil
	}
	h.objects = map[string]string{}
	var size int64
	for _, dir := range h.repo.ObjectDirs() {
		err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && objectName().MatchString(name) {
				var info fs.FileInfo
				if info, err = entry.Info(); err == nil {
					h.objects["objects/"+name], size = filepath.Join(dir, name), size+info.Size()
				}
			}
			if errors.Is(err, fs.ErrNotExist) { // git is packing
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if size > maxBytes || len(h.objects) > maxFiles {
		h.obstacle = fmt.Sprintf("it takes more than %v or %d files", config.Size(maxBytes), maxFiles)
	}
	return nil
}

func (h *history) inGuest(name string) string { return h.repo.path + ".git/" + name }

// The files besides objects that a guest may be sent.
var gitFiles = []string{"HEAD", "config", "index", "info/exclude", "packed-refs", "refs/remotes/origin/HEAD", "shallow", followedFile, hostFile}

func (h *history) paths() (files []file) {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(h.objects)), gitFiles) {
		files = append(files, file{path: h.inGuest(name)})
	}
	return files
}

// send sends what the guest lacks. It reports false if git moved an object
// meanwhile, and then names no commit that may need it.
func (h *history) send(l *line, has []file) (whole bool, err error) {
	if h.obstacle != "" {
		return true, nil
	}
	for _, name := range slices.Sorted(maps.Keys(h.objects)) {
		if find(has, h.inGuest(name)).IsZero() {
			if whole, err := h.sendFile(l, name, h.objects[name]); !whole || err != nil {
				return false, err
			}
		}
	}
	copies := map[string]string{"shallow": filepath.Join(h.repo.CommonDir, "shallow")}
	texts := map[string][]byte{hostFile: h.encode()}
	if find(has, h.inGuest("HEAD")).IsZero() {
		start := position{Head: h.Head, Refs: h.Refs}
		if start.Index, err = indexDigest(h.repo.WorkTree); err != nil {
			return false, err
		}
		copies["index"] = filepath.Join(h.repo.GitDir, "index")
		copies["refs/remotes/origin/HEAD"] = filepath.Join(h.repo.CommonDir, "refs/remotes/origin/HEAD")
		texts[followedFile], texts["HEAD"], texts["packed-refs"] = start.encode(), []byte(start.Head+"\n"), packRefs(h.Refs)
		texts["config"], texts["info/exclude"] = guestConfig(h.repo.Settings()), []byte(h.repo.Excludes())
	}
	for name, source := range copies {
		if _, err := h.sendFile(l, name, source); err != nil {
			return false, err
		}
	}
	for name, text := range texts {
		if err := sendHeader(l, h.header(name, int64(len(text)), 0)); err != nil {
			return false, err
		}
		if err := l.sendContent(bytes.NewReader(text), int64(len(text)), func() bool { return true }); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (h *history) header(name string, size, mtime int64) stat {
	return stat{file: file{path: h.inGuest(name), Entry: git.Entry{Mode: filemode.Regular}, size: size}, mtime: mtime}
}

// sendFile reports whether there is such a file. git changes none in place.
func (h *history) sendFile(l *line, name, source string) (bool, error) {
	f, err := os.Open(source)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return false, err
	}
	if err := sendHeader(l, h.header(name, info.Size(), info.ModTime().UnixNano())); err != nil {
		return false, err
	}
	whole := false
	err = l.sendContent(f, info.Size(), func() bool { whole = true; return true })
	return whole, err
}

func packRefs(refs map[string]string) (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if name != "HEAD" {
			text = fmt.Appendf(text, "%s %s\n", refs[name], name)
		}
	}
	return text
}
