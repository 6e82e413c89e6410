package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"syscall"
)

// The arguments that give this binary its roles for live folders.
const (
	// FoldersRole serves FUSE, and the calls below on the listener at descriptor 3.
	FoldersRole = "--serve-folders"
)

// The guest's services for live folders.
var (
	// ShareFolder mounts a folder unless it is mounted, and lasts while it is. In it
	// the guest sends FileRequests, and the host answers each in turn.
	ShareFolder = Service[Folder, None]{Name: "folder-share"}
	// KeepFolders unmounts all but these.
	KeepFolders = Service[[]Folder, None]{Name: "folder-keep"}
	// RefreshFolders drops what the guest's kernel believes of the host's files.
	RefreshFolders = Service[None, None]{Name: "folder-refresh"}
)

// Folder is a live folder as the guest knows it.
type Folder struct {
	Path     string `json:"path"`
	Source   string `json:"source"` // opaque; another at the same Path is another mount
	ReadOnly bool   `json:"read_only"`
}

// MaxFileData is the most that one request reads or writes.
const MaxFileData = 128 << 10

// FileOp is what a FileRequest asks for.
type FileOp uint32

// The operations, with the fields that each takes beside Path, and what it
// returns beside an Attr.
const (
	OpMounted  FileOp = iota + 1 // tells the host that the folder is in use
	OpStat                       // also by Handle
	OpSetAttr                    // Flags of Set*, Mode, Size, Atime, Mtime; also by Handle
	OpReadlink                   // returns Data
	OpList                       // Offset; returns Entries in Data and the next Offset in Value, or 0
	OpStatFS                     // returns a syscall.Statfs_t in Data
	OpSync                       // also by Handle
	OpOpen                       // Flags of open(2); returns a handle in Value
	OpCreate                     // likewise, with Mode; always exclusive
	OpRead                       // Handle, Offset, Size; returns Data
	OpWrite                      // Handle, Offset, Data; returns the count in Value
	OpClose                      // Handle
	OpMake                       // Mode with its type; a link's target in Data
	OpLink                       // the new path in Data
	OpRename                     // likewise, with Flags of renameat2(2)
	OpRemove                     // Flags of unlinkat(2)
)

// The Flags of OpSetAttr.
const (
	SetMode = 1 << iota
	SetSize
	SetTimes
)

// FileID tells one file from any other that has, or once had, its place.
type FileID struct{ Inode, Birth uint64 }

// FileArgs is the part of a FileRequest that has a fixed size.
type FileArgs struct {
	Op          FileOp
	Flags, Mode uint32
	// Handle is valid within one call of ShareFolder.
	Handle uint64
	// ID, if set, makes a Path that leads to another file fail with ESTALE.
	ID           FileID
	Offset, Size int64
	Atime, Mtime syscall.Timespec
}

// FileRequest is one system call on a live folder.
type FileRequest struct {
	FileArgs
	Path string // from the folder, which is "."
	Data []byte
}

// Attr describes a file. It has no owner: the host's users mean nothing to a guest.
type Attr struct {
	ID                  FileID
	Mode, Links         uint32
	Size, Blocks        uint64
	Atime, Mtime, Ctime syscall.Timespec
}

// FileResult is the part of a FileReply that has a fixed size.
type FileResult struct {
	Errno uint32
	Value uint64
	Attr  Attr
}

// FileReply answers a FileRequest.
type FileReply struct {
	FileResult
	Data []byte
}

// Entry is one name in a directory.
type Entry struct {
	Attr
	Name string
}

// A message is its fixed part, a name that ends in NUL, and whatever follows.
// JSON would be most of the cost of a small request.
func appendMessage[T any](b []byte, fixed *T, name string) []byte {
	b, _ = binary.Append(b, binary.LittleEndian, fixed)
	return append(append(b, name...), 0)
}

func cutMessage[T any](b []byte, fixed *T) (name string, rest []byte, err error) {
	n, err := binary.Decode(b, binary.LittleEndian, fixed)
	text, rest, found := bytes.Cut(b[n:], []byte{0})
	if err != nil || !found {
		return "", nil, errors.New("malformed message about a live folder")
	}
	return string(text), rest, nil
}

// FileStream is the Stream of ShareFolder. One goroutine may send, and one
// receive; received Data is valid until the next.
type FileStream struct {
	*Stream
	frame Frame
}

func sendMessage[T any](s *FileStream, fixed *T, name string, data []byte) error {
	s.frame = append(appendMessage(append(s.frame[:0], make([]byte, frameHeaderSize)...), fixed, name), data...)
	return s.SendFrame(Data, s.frame, len(s.frame.Payload()))
}

func receiveMessage[T any](s *FileStream, fixed *T) (name string, data []byte, err error) {
	kind, payload, err := s.Receive()
	if err != nil {
		return "", nil, err
	}
	if kind != Data {
		return "", nil, unexpected(kind)
	}
	return cutMessage(payload, fixed)
}

// SendRequest is for the guest.
func (s *FileStream) SendRequest(r FileRequest) error {
	return sendMessage(s, &r.FileArgs, r.Path, r.Data)
}

// ReceiveRequest is for the host.
func (s *FileStream) ReceiveRequest() (r FileRequest, err error) {
	r.Path, r.Data, err = receiveMessage(s, &r.FileArgs)
	return r, err
}

// SendReply is for the host.
func (s *FileStream) SendReply(r FileReply) error { return sendMessage(s, &r.FileResult, "", r.Data) }

// ReceiveReply is for the guest.
func (s *FileStream) ReceiveReply() (r FileReply, err error) {
	_, r.Data, err = receiveMessage(s, &r.FileResult)
	return r, err
}

// AppendEntry adds e to the Data of a reply to OpList.
func AppendEntry(data []byte, e Entry) []byte { return appendMessage(data, &e.Attr, e.Name) }

// ParseEntries undoes AppendEntry.
func ParseEntries(data []byte) (entries []Entry, err error) {
	for len(data) > 0 {
		var e Entry
		if e.Name, data, err = cutMessage(data, &e.Attr); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}
