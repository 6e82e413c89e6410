package wire

import "syscall"

// The guest's services for live folders.
var (
	// ShareFolder mounts a folder unless it is mounted, and lasts while it is. In it
	// the guest sends FileRequests, and the host answers each in turn. Unasked, it only announces changes.
	ShareFolder = Service[Folder, None]{Name: "folder-share"}
	// KeepFolders unmounts all but these.
	KeepFolders = Service[[]Folder, None]{Name: "folder-keep"}
)

// Folder is a live folder as the guest knows it.
type Folder struct {
	Path     string `json:"path"`
	Source   string `json:"source"` // opaque; another at the same Path is another mount
	ReadOnly bool   `json:"read_only"`
	// File, if set, is the only name in the folder. It is that file which appears at Path.
	File string `json:"file,omitempty"`
}

// MaxFileData is the most that one request reads or writes.
const MaxFileData = 1 << 20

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
	OpOpen                       // Flags of open(2), or O_PATH; returns a handle in Value; also by Handle
	OpCreate                     // likewise, with Mode; always exclusive
	OpRead                       // Handle, Offset, Size; returns Data
	OpWrite                      // Handle, Offset, Data; returns the count in Value
	OpClose                      // Handle
	OpMake                       // Mode with its type; a link's target in Data
	OpLink                       // the new path in Data
	OpRename                     // likewise, with Flags of renameat2(2)
	OpRemove                     // Flags of unlinkat(2)
	OpCheck                      // Claims in Data; returns a Verdict for each in Data
	OpLock                       // Handle, and Lock.Args; never waits; with LockTest returns a Lock in Data
	OpWatch                      // a ClaimDirectory for each in Data; returns a WatchID for each, or 0, in Data, the host's time in Mtime, and perhaps WatchesFull
	OpUnwatch                    // WatchIDs in Data
	OpChanges                    // returns Changes in Data, and the host's time in Mtime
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
	_           uint32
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
	_     uint32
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
