package workspace

import (
	"bytes"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// version is a file with its content, if that is available.
type version struct {
	filetree.File
	data []byte
	// isText says that data is the content, and can be compared by line.
	isText bool
}

// versionOf returns f with data as its content.
func versionOf(f filetree.File, data []byte) version {
	f.ID, f.Size, f.Stamp = git.BlobID(data), int64(len(data)), 0
	return version{f, data, isText(data)}
}

func isGitlink(e git.Entry) bool { return e.Mode == filemode.Submodule }

// merge3 merges the changes that ours and theirs have made to base, as git would. The mode and
// the content are merged separately.
func merge3(base, ours, theirs version) (v version, clean bool) {
	switch {
	case ours.Entry == base.Entry, ours.Entry == theirs.Entry:
		return theirs, true
	case theirs.Entry == base.Entry:
		return ours, true
	case !base.IsFile() || !ours.IsFile() || !theirs.IsFile():
		return ours, false
	case ours.ID == base.ID, ours.ID == theirs.ID:
		v = theirs
	case theirs.ID == base.ID:
		v = ours
	case !base.isText || !ours.isText || !theirs.isText:
		return ours, false
	default:
		data, clean := merge.Bytes(base.data, ours.data, theirs.data)
		if !clean {
			return ours, false
		}
		v = versionOf(ours.File, data)
	}
	if v.Mode = theirs.Mode; theirs.Mode == base.Mode {
		v.Mode = ours.Mode
	}
	return v, true
}

// without reverts in v as much as v has of the change between from and to.
func (v version) without(from, to version) version {
	if less, clean := merge3(to, v, from); clean || !v.isText || !from.isText || !to.isText || !v.IsFile() {
		return less
	}
	return versionOf(v.File, merge.Without(from.data, to.data, v.data))
}

// includes reports whether v already has the whole change between from and to.
func (v version) includes(from, to version) bool {
	with, clean := merge3(from, v, to)
	return clean && with.Entry == v.Entry
}

// differsOnlyInSpace reports whether two texts differ only in white space, as after a
// formatter.
func (v version) differsOnlyInSpace(other version) bool {
	return v.isText && other.isText && v.Mode == other.Mode &&
		bytes.Equal(bytes.Join(bytes.Fields(v.data), nil), bytes.Join(bytes.Fields(other.data), nil))
}

// checkedOut returns what a checkout would make of an entry, apart from filters.
func (s *session) checkedOut(r *hostRepo, path string, e git.Entry) filetree.File {
	f := filetree.File{Path: path, Entry: e}
	if !r.has(e.ID) {
		return f
	}
	f.Size, _ = r.store().BlobSize(e.ID)
	if _, writesCRLF := r.lineEnds(path); !writesCRLF || !f.IsFile() || f.Size > filetree.MaxText {
		return f
	}
	v := versionOf(f, r.toWorking(path, s.texts.version(f).data))
	s.texts.keep(v.ID, v.data)
	return v.File
}

// fileAt returns what a checkout of a commit would put at a path.
func (s *session) fileAt(r *hostRepo, commit git.ID, path string) filetree.File {
	return s.checkedOut(r, path, r.entryAt(commit, path))
}
