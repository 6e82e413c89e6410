package workspace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/spec"
)

// Our files in a guest's .git. Each holds a position.
const (
	hostFile     = "sandbox/host.json"     // the host's
	followedFile = "sandbox/followed.json" // as much of that as the guest has taken over
)

// hostRemote has the host's branches in a guest, even those that the guest has moved.
const hostRemote = "refs/remotes/host/"

const positionVersion = 1

var errNoHistory = errors.New("its history cannot be read")

// position is where a repository stands.
type position struct {
	Version int               `json:"version"`
	Head    string            `json:"head"`
	Refs    map[string]string `json:"refs"`
	// Absent are the paths that are hidden or outside a sparse checkout, which git is not to take for deleted.
	Absent []string `json:"absent,omitempty"`
	// Index is the digest of the index as long as that is the host's.
	Index string `json:"index,omitempty"`
}

// indexDigest changes with what is staged, and not when git merely refreshes the index.
func indexDigest(w git.WorkTree) (string, error) {
	sum := sha256.New()
	err := w.Tracked(func(e git.Staged) { _, _ = sum.Write(appendRecord(nil, file{path: e.Path, Entry: e.Entry})) })
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

func (p position) encode() []byte {
	p.Version = positionVersion
	data, _ := json.Marshal(p) // it is only strings
	return data
}

// tips returns the objects that its refs name.
func (p position) tips() (ids []git.ID) {
	for _, hex := range slices.Compact(slices.Sorted(maps.Values(p.Refs))) {
		ids = append(ids, idOf(hex))
	}
	return ids
}

// stock is how much of the host's history a guest has.
type stock struct {
	Exists bool `json:"exists"`
	// Held are the tips that it was last sent, and still has.
	Held []string `json:"held"`
	// Shallow is the digest of its list of the commits at which that history ends.
	Shallow string `json:"shallow"`
}

func shallowDigest(list []byte) string {
	if len(list) == 0 {
		return ""
	}
	return git.BlobID(list).String()
}

// history is a repository on its way to a guest. Whatever its layout here, it
// becomes a plain .git there, made only of what is named in this file.
type history struct {
	repo *hostRepo
	position
	fingerprint string
	// extra is a commit to send besides those of the refs.
	extra git.ID
}

// historyOf leaves out the stash, and what other tools keep among the refs.
func (s *session) historyOf(r *hostRepo) *history {
	h := &history{repo: r, position: position{Head: string(r.head), Refs: map[string]string{}}}
	for name, id := range r.refs {
		if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok {
			h.Refs[name], h.Refs[hostRemote+branch] = id, id
		} else if name == "HEAD" || strings.HasPrefix(name, "refs/tags/") || strings.HasPrefix(name, "refs/remotes/") && !strings.HasPrefix(name, hostRemote) {
			h.Refs[name] = id
		}
	}
	for _, path := range s.absentFrom(r) {
		h.Absent = append(h.Absent, r.nameOf(path))
	}
	ends, _ := os.ReadFile(filepath.Join(r.CommonDir, "shallow"))
	h.fingerprint = fmt.Sprintf("%x", sha256.Sum256(append(h.encode(), ends...)))
	return h
}

// absentFrom returns the paths that git may track in r, but that are not sent.
func (s *session) absentFrom(r *hostRepo) scope {
	var paths []string
	for _, h := range s.found.hidden {
		if strings.HasPrefix(h.Path, r.path) && h.Path != r.path && (h.Reason == Pattern || h.Reason == Unreadable) {
			paths = append(paths, h.Path)
		}
	}
	missing := "/" // the last folder that is outside the sparse checkout as a whole
	for _, name := range r.skipped {
		path, inside := r.pathOf(name)
		if f, isThere := s.listed(path); !inside || isThere && (f.vouched || !s.holdsSecret(f.file)) || strings.HasPrefix(path, missing) {
			continue
		}
		_, _, err := s.host.parent(path, false)
		if o, ok := errors.AsType[obstacle](err); ok {
			path, missing = o.path, o.path+"/"
		}
		paths = append(paths, path)
	}
	return newScope(paths)
}

func (s *session) holdsSecret(f file) bool {
	why, _ := s.host.secretIn(f, nil)
	return why != ""
}

func (h *history) inGuest(name string) string { return h.repo.path + ".git/" + name }

// errTooLarge reports a history that stays out.
var errTooLarge = fmt.Errorf("it takes more than %v or %d files", spec.Size(maxBytes), maxFiles)

// export returns the files of the objects that the guest lacks, by their names in .git.
// Only what the refs reach goes, and at first what the index does: an object that
// was stashed, staged or amended away may be a secret.
func (h *history) export(ctx context.Context, has stock, isDeeper bool, scratch string) (map[string]string, error) {
	wanted := git.Wanted{Tips: append(h.tips(), h.extra)}
	for _, hex := range has.Held {
		if !isDeeper {
			wanted.Held = append(wanted.Held, idOf(hex))
		}
	}
	if !has.Exists {
		err := h.repo.Tracked(func(e git.Staged) {
			if e.Mode == filemode.Dir { // of a sparse index
				wanted.Tips = append(wanted.Tips, e.ID)
			} else if !isGitlink(e.Entry) {
				wanted.Blobs = append(wanted.Blobs, e.ID)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if h.repo.store() == nil {
		return nil, errNoHistory
	}
	objects, err := h.repo.store().Export(ctx, wanted, scratch)
	files, size := map[string]string{}, int64(0)
	for name, source := range objects {
		if info, err := os.Stat(source); err == nil {
			size += info.Size()
		}
		files["objects/"+name] = source
	}
	if size > maxBytes || len(files) > maxFiles {
		return nil, errTooLarge
	}
	return files, err
}

// send sends what the guest lacks. It reports false if git moved an object
// meanwhile, and then names no commit that may need it.
func (h *history) send(ctx context.Context, l *line, has stock, scratch string) (whole bool, err error) {
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return false, err
	}
	defer os.RemoveAll(scratch)
	ends, _ := os.ReadFile(filepath.Join(h.repo.CommonDir, "shallow"))
	isDeeper := has.Shallow != shallowDigest(ends)
	objects, err := h.export(ctx, has, isDeeper, scratch)
	if err != nil {
		return false, err
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if whole, err := h.sendFile(l, name, objects[name]); !whole || err != nil {
			return false, err
		}
	}
	copies, texts := map[string]string{}, map[string][]byte{hostFile: h.encode()}
	if isDeeper && len(ends) > 0 {
		texts["shallow"] = ends
	} else if isDeeper {
		if err := l.sendHeader(stat{file: file{path: h.inGuest("shallow")}}); err != nil {
			return false, err
		}
	}
	if !has.Exists {
		start := position{Head: h.Head, Refs: h.Refs}
		if start.Index, err = indexDigest(h.repo.WorkTree); err != nil {
			return false, err
		}
		copies["index"] = filepath.Join(h.repo.GitDir, "index")
		copies["refs/remotes/origin/HEAD"] = filepath.Join(h.repo.CommonDir, "refs/remotes/origin/HEAD")
		texts[followedFile], texts["HEAD"], texts["packed-refs"] = start.encode(), []byte(start.Head+"\n"), packRefs(h.Refs)
		texts["config"], texts["info/exclude"] = guestConfig(h.repo.settings()), []byte(h.repo.Excludes())
	}
	for name, source := range copies {
		if _, err := h.sendFile(l, name, source); err != nil {
			return false, err
		}
	}
	for name, text := range texts {
		if err := l.sendHeader(h.header(name, int64(len(text)), 0)); err != nil {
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
	if err := l.sendHeader(h.header(name, info.Size(), info.ModTime().UnixNano())); err != nil {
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
