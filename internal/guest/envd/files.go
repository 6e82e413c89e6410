package envd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"
	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// metadataPrefix begins the extended attributes that hold a file's metadata.
	metadataPrefix = "user.e2b."
	// maxEntries bounds a listing, which is put together in init's own RAM.
	maxEntries = 50_000
)

type entry struct {
	Name        string            `json:"name"`
	Type        string            `json:"type"`
	Path        string            `json:"path"`
	Size        int64             `json:"size,string"`
	Mode        uint32            `json:"mode"`
	Permissions string            `json:"permissions"`
	Owner       string            `json:"owner"`
	Group       string            `json:"group"`
	Modified    time.Time         `json:"modifiedTime"`
	Target      string            `json:"symlinkTarget,omitempty"`
	Metadata    map[string]string `json:"metadata,omitempty"`
}

type entryReply struct {
	Entry entry `json:"entry"`
}

type listing struct {
	Entries []entry `json:"entries,omitempty"`
}

// pathRequest is the request of every call about a path.
type pathRequest struct {
	Path, Source, Destination string
	Depth                     int
	Recursive, IncludeEntry   bool
}

func (s *Server) offerFiles() {
	const service = "/filesystem.Filesystem/"
	stat := func(name string) (reply entryReply, err error) {
		reply.Entry, err = owners{}.describe(name)
		return reply, err
	}
	unary(s, service+"Stat", func(who caller, r *pathRequest) (entryReply, error) { return stat(who.absolute(r.Path)) })
	unary(s, service+"Remove", func(who caller, r *pathRequest) (none, error) {
		if r.Path == "" { // which would be the whole home
			return none{}, invalid("the path is empty")
		}
		return none{}, os.RemoveAll(who.absolute(r.Path))
	})
	unary(s, service+"ListDir", func(who caller, r *pathRequest) (listing, error) { return list(who.absolute(r.Path), r.Depth) })
	unary(s, service+"MakeDir", func(who caller, r *pathRequest) (entryReply, error) {
		dir := who.absolute(r.Path)
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			return entryReply{}, connect.NewError(connect.CodeAlreadyExists, errors.New(dir+" exists"))
		}
		if err := who.makeDirs(dir); err != nil {
			return entryReply{}, err
		}
		return stat(dir)
	})
	unary(s, service+"Move", func(who caller, r *pathRequest) (entryReply, error) {
		from, to := who.absolute(r.Source), who.absolute(r.Destination)
		_, err := os.Lstat(from)
		if err == nil {
			err = who.makeDirs(path.Dir(to))
		}
		if err == nil {
			err = s.move(from, to)
		}
		if err != nil {
			return entryReply{}, err
		}
		return stat(to)
	})
}

// move leaves it to the guest's mv to cross mounts.
func (s *Server) move(from, to string) error {
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	p, err := s.machine.Start(wire.Command{Args: []string{"mv", "-T", from, to}, User: "0", Dir: "/"})
	if err != nil {
		return err
	}
	if p.Wait(func(wire.Kind, []byte) {}).Status != 0 {
		return fmt.Errorf("%s could not be moved to %s", from, to)
	}
	return nil
}

// makeDirs gives the caller each directory that it has to make.
func (c caller) makeDirs(dir string) error {
	switch info, err := os.Stat(dir); {
	case err == nil && !info.IsDir():
		return &fs.PathError{Op: "mkdir", Path: dir, Err: syscall.ENOTDIR}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := c.makeDirs(path.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chown(dir, c.UID, c.GID)
}

func list(dir string, depth int) (all listing, _ error) {
	names := owners{}
	// The slash follows a link, and refuses a file.
	err := filepath.WalkDir(dir+"/", func(name string, found fs.DirEntry, err error) error {
		if name == dir+"/" {
			return err
		}
		if len(all.Entries) == maxEntries {
			return invalid(fmt.Sprintf("%s has more than %d entries; list less deeply", dir, maxEntries))
		}
		if e, gone := names.describe(name); gone == nil && err == nil {
			all.Entries = append(all.Entries, e)
		}
		if below, _ := filepath.Rel(dir, name); found.IsDir() && strings.Count(below, "/")+1 >= depth {
			return fs.SkipDir
		}
		return nil
	})
	return all, err
}

// owners remembers the names of users and groups, by their IDs.
type owners map[[2]uint32][2]string

func (o owners) of(stat *syscall.Stat_t) (owner, group string) {
	key := [2]uint32{stat.Uid, stat.Gid}
	if _, known := o[key]; !known {
		owner, group = strconv.Itoa(int(stat.Uid)), strconv.Itoa(int(stat.Gid))
		if found, err := user.LookupUid(int(stat.Uid)); err == nil {
			owner = found.Name
		}
		if found, err := user.LookupGid(int(stat.Gid)); err == nil {
			group = found.Name
		}
		o[key] = [2]string{owner, group}
	}
	return o[key][0], o[key][1]
}

// describe gives a link the type and the mode of what it leads to.
func (o owners) describe(name string) (entry, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return entry{}, err
	}
	e := entry{Name: path.Base(name), Path: name, Type: "FILE_TYPE_FILE", Size: info.Size(), Permissions: info.Mode().String(), Modified: info.ModTime().UTC()}
	e.Owner, e.Group = o.of(info.Sys().(*syscall.Stat_t))
	if info.Mode().Type() == fs.ModeSymlink {
		if target, err := os.Stat(name); err == nil {
			e.Target, _ = filepath.EvalSymlinks(name)
			info = target
		} else {
			e.Target, _ = os.Readlink(name)
			e.Type = "FILE_TYPE_SYMLINK"
		}
	}
	if e.Mode, e.Metadata = uint32(info.Mode().Perm()), readMetadata(name); info.IsDir() {
		e.Type = "FILE_TYPE_DIRECTORY"
	}
	return e, nil
}

func readMetadata(name string) map[string]string {
	// ext4 keeps all of a file's attributes in one block.
	var buffer [4096]byte
	n, _ := unix.Listxattr(name, buffer[:])
	metadata := map[string]string{}
	for attribute := range strings.SplitSeq(string(buffer[:max(n, 0)]), "\x00") {
		if key, ok := strings.CutPrefix(attribute, metadataPrefix); ok {
			n, _ := unix.Getxattr(name, attribute, buffer[:])
			metadata[key] = string(buffer[:max(n, 0)])
		}
	}
	return metadata
}

func writeMetadata(name string, metadata map[string]string) (err error) {
	for key := range readMetadata(name) {
		err = errors.Join(err, unix.Removexattr(name, metadataPrefix+key))
	}
	for key, value := range metadata {
		err = errors.Join(err, os.NewSyscallError("store the metadata", unix.Setxattr(name, metadataPrefix+key, []byte(value), 0)))
	}
	return err
}
