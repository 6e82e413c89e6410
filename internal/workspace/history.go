package workspace

import (
	"bytes"
	"context"
	"crypto/sha256"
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
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

var errNoHistory = errors.New("its history cannot be read")

// history is a repository's history as it is sent to a guest. Whatever its layout on the host,
// it becomes a plain .git there, holding only the files that this source file names.
type history struct {
	repo *hostRepo
	protocol.RefState
	fingerprint string
	// extra is a commit to send in addition to those that the refs reach.
	extra git.ID
}

// historyOf selects the refs to send. It omits the stash, and the refs of other tools.
func (s *session) historyOf(r *hostRepo) *history {
	h := &history{repo: r, RefState: protocol.RefState{Head: string(r.head), Refs: map[string]string{}}}
	for name, id := range r.refs {
		if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok {
			h.Refs[name], h.Refs[protocol.HostRemote+branch] = id, id
		} else if name == "HEAD" || strings.HasPrefix(name, "refs/tags/") || strings.HasPrefix(name, "refs/remotes/") && !strings.HasPrefix(name, protocol.HostRemote) {
			h.Refs[name] = id
		}
	}
	for _, path := range s.absentFrom(r) {
		h.Absent = append(h.Absent, r.GitPath(path))
	}
	ends, _ := os.ReadFile(filepath.Join(r.CommonDir, "shallow"))
	h.fingerprint = fmt.Sprintf("%x", sha256.Sum256(append(h.Encode(), ends...)))
	return h
}

// absentFrom returns the paths that git may track in r, but that are not sent.
func (s *session) absentFrom(r *hostRepo) filetree.Scope {
	var paths []string
	for _, h := range s.found.Hidden {
		if strings.HasPrefix(h.Path, r.Path) && h.Path != r.Path && (h.Reason == hide.Pattern || h.Reason == hide.Unreadable) {
			paths = append(paths, h.Path)
		}
	}
	missing := "/" // the last folder that is outside the sparse checkout as a whole
	for _, name := range r.Skipped {
		path, inside := r.ProjectPath(name)
		if f, isThere := s.listed(path); !inside || isThere && (f.Exempt || !s.holdsSecret(f.File)) || strings.HasPrefix(path, missing) {
			continue
		}
		_, _, err := s.host.Parent(path, false)
		if o, ok := errors.AsType[safefs.NotDirError](err); ok {
			path, missing = o.Path, o.Path+"/"
		}
		paths = append(paths, path)
	}
	return filetree.NewScope(paths)
}

func (s *session) holdsSecret(f filetree.File) bool {
	why, _ := s.host.FindSecret(f, nil)
	return why != ""
}

func (h *history) inGuest(name string) string { return h.repo.Path + ".git/" + name }

// errTooLarge reports a history that is too large to send.
var errTooLarge = fmt.Errorf("it takes more than %v or %d files", spec.Size(filetree.MaxBytes), filetree.MaxFiles)

// export returns the files that hold the objects which the guest lacks, keyed by their names
// in .git. It includes only objects that the refs reach and, in the first copy, those that the
// index names. An object that was stashed, unstaged or amended away may be a secret.
func (h *history) export(ctx context.Context, has protocol.Inventory, isDeeper bool, scratch string) (map[string]string, error) {
	wanted := git.Wanted{Tips: append(h.Tips(), h.extra)}
	for _, hex := range has.Held {
		if !isDeeper {
			wanted.Held = append(wanted.Held, git.IDOrZero(hex))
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
	if size > filetree.MaxBytes || len(files) > filetree.MaxFiles {
		return nil, errTooLarge
	}
	return files, err
}

// send sends the history that the guest lacks. If git moves an object meanwhile, send reports
// false and sends no refs, since they may need that object.
func (h *history) send(ctx context.Context, l *protocol.Conn, has protocol.Inventory, scratch string) (whole bool, err error) {
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return false, err
	}
	defer os.RemoveAll(scratch)
	ends, _ := os.ReadFile(filepath.Join(h.repo.CommonDir, "shallow"))
	isDeeper := has.Shallow != protocol.ShallowDigest(ends)
	objects, err := h.export(ctx, has, isDeeper, scratch)
	if err != nil {
		return false, err
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if whole, err := h.sendFile(l, name, objects[name]); !whole || err != nil {
			return false, err
		}
	}
	copies, texts := map[string]string{}, map[string][]byte{protocol.HostRefsFile: h.Encode()}
	if isDeeper && len(ends) > 0 {
		texts["shallow"] = ends
	} else if isDeeper {
		if err := l.SendHeader(filetree.Stat{File: filetree.File{Path: h.inGuest("shallow")}}); err != nil {
			return false, err
		}
	}
	if !has.Exists {
		start := protocol.RefState{Head: h.Head, Refs: h.Refs}
		if start.Index, err = protocol.IndexDigest(h.repo.WorkTree); err != nil {
			return false, err
		}
		copies["index"] = filepath.Join(h.repo.GitDir, "index")
		copies["refs/remotes/origin/HEAD"] = filepath.Join(h.repo.CommonDir, "refs/remotes/origin/HEAD")
		texts[protocol.FollowedRefsFile], texts["HEAD"], texts["packed-refs"] = start.Encode(), []byte(start.Head+"\n"), packRefs(h.Refs)
		texts["config"], texts["info/exclude"] = guestConfig(h.repo.settings(), h.repo.User()), []byte(h.repo.Excludes())
	}
	for name, source := range copies {
		if _, err := h.sendFile(l, name, source); err != nil {
			return false, err
		}
	}
	for name, text := range texts {
		if err := l.SendHeader(h.header(name, int64(len(text)), 0)); err != nil {
			return false, err
		}
		if err := l.SendContent(bytes.NewReader(text), int64(len(text)), func() bool { return true }); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (h *history) header(name string, size, mtime int64) filetree.Stat {
	return filetree.Stat{File: filetree.File{Path: h.inGuest(name), Entry: git.Entry{Mode: filemode.Regular}, Size: size}, Mtime: mtime}
}

// sendFile reports false if source does not exist. git never edits these files in place.
func (h *history) sendFile(l *protocol.Conn, name, source string) (bool, error) {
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
	if err := l.SendHeader(h.header(name, info.Size(), info.ModTime().UnixNano())); err != nil {
		return false, err
	}
	whole := false
	err = l.SendContent(f, info.Size(), func() bool { whole = true; return true })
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
