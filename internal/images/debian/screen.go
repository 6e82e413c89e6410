package debian

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"maps"
	"path"
	"strings"
	"sync"

	"github.com/erofs/go-erofs"
)

// Screen picks the packages that an Unpacker adds to a working system exactly as dpkg would: new
// ones that need nothing done first, and whose files touch nothing that is there.
type Screen struct {
	below map[string]inode
	// known are the packages in dpkg's database, in any state.
	known map[string]bool
	// special are the paths that are diverted, have an override, or set off a trigger.
	special map[string]bool

	mu       sync.Mutex
	admitted map[string]inode
}

// inode is what two packages must agree on to share a directory.
type inode struct {
	mode     fs.FileMode
	uid, gid int
}

// NewScreen returns the screen of the system whose files read returns. Its layers must then be added.
func NewScreen(read func(name string) []byte) *Screen {
	s := &Screen{below: map[string]inode{}, known: map[string]bool{}, special: map[string]bool{}, admitted: map[string]inode{}}
	for entry := range bytes.SplitSeq(read(adminDir+"status"), []byte("\n\n")) {
		s.known[field(entry, "Package")] = true
	}
	for _, file := range []string{"diversions", "statoverride", "triggers/File"} {
		for name := range strings.FieldsSeq(string(read(adminDir + file))) {
			s.special[path.Clean(name)] = true
		}
	}
	return s
}

// AddLayer notes the files of an EROFS layer of the system. The lowest comes first.
func (s *Screen) AddLayer(layer fs.FS) error {
	return fs.WalkDir(layer, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		stat := info.Sys().(*erofs.Stat)
		s.below[path.Join("/", name)] = inode{stat.Mode, int(stat.UID), int(stat.GID)}
		return nil
	})
}

// IsBelow reports whether a layer of the system has an entry by that name.
func (s *Screen) IsBelow(name string) bool {
	_, ok := s.below[path.Join("/", name)]
	return ok
}

// Admit reports whether an Unpacker may take the package at file. If so, later packages are
// checked against it too. It may be called concurrently.
func (s *Screen) Admit(file string) (bool, error) {
	info, err := readControl(file)
	if err != nil {
		return false, err
	}
	if control := info["control"]; info["preinst"] != nil || field(control, "Pre-Depends") != "" || s.known[field(control, "Package")] {
		return false, nil
	}
	files := map[string]inode{}
	err = Walk(file, func(header *tar.Header, _ io.Reader) error {
		if header.Name != "/" {
			files[header.Name] = inode{header.FileInfo().Mode(), header.Uid, header.Gid}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, file := range files {
		// dpkg follows a link to a directory, so each parent must be checked too.
		_, hasParent := files[path.Dir(name)]
		if !hasParent && path.Dir(name) != "/" || s.special[name] || !fits(s.below, name, file) || !fits(s.admitted, name, file) {
			return false, nil
		}
	}
	maps.Copy(s.admitted, files)
	return true, nil
}

// fits reports whether name is free in files, or is the same directory.
func fits(files map[string]inode, name string, file inode) bool {
	there, taken := files[name]
	return !taken || there == file && file.mode.IsDir()
}
