package wire

import (
	"encoding/base64"
	"encoding/json"
	"time"
)

// The guest's services.
var (
	// Setup is the first call of every session. It is the second stage of a
	// boot, and makes a restored guest a machine of its own.
	Setup = Service[SetupRequest, None]{Name: "setup"}
	// Clock steps the guest's clock and returns its new reading.
	Clock = Service[time.Duration, time.Time]{Name: "clock"}
	// Flush writes out what the guest has cached.
	Flush = Service[FlushMode, None]{Name: "flush", Frozen: true}
	// Load returns the CPU time that the guest's processes have used.
	Load = Service[None, time.Duration]{Name: "load"}
	// Shutdown ends every process and leaves the disk clean, after which the
	// host may kill the VM.
	Shutdown = Service[None, None]{Name: "shutdown", Frozen: true}
	// Exec runs a command; see Run.
	Exec = Service[Command, Exit]{Name: "exec"}
	// Put unpacks the archive that follows in Data frames.
	Put = Service[PutRequest, None]{Name: "put"}
	// Get sends a path as an archive in Data frames.
	Get = Service[String, None]{Name: "get"}
)

// Names that host and guest agree on.
const (
	// User runs commands unless another is asked for.
	User = "agent"
	// Workspace is where commands start, and what relative paths are relative to.
	Workspace = "/workspace"
	// ScratchDir holds the upper layer of a scratch root.
	ScratchDir = "/run/sandbox/changes"
	// ModuleDir holds the kernel modules in the initramfs. They are loaded in
	// the order of their names.
	ModuleDir = "/modules"
	// LinkVariable, in init's environment, is LinkVsock or LinkSerial.
	LinkVariable = "SANDBOX_LINK"
	LinkVsock    = "vsock"
	LinkSerial   = "serial"
	// ServiceRole, followed by one of those, makes this binary the guest's init, as a service of systemd.
	ServiceRole = "--agent-service"
)

// SetupRequest tells a guest who it is and what to mount.
type SetupRequest struct {
	Hostname  string `json:"hostname"`
	MachineID string `json:"machine_id"`
	Now       int64  `json:"now"` // Unix nanoseconds
	Entropy   []byte `json:"entropy"`
	// Layers counts the read-only drives that make the root, lowest first.
	Layers int `json:"layers"`
	// Scratch keeps changes to the root in RAM, and leaves the writable drive
	// alone, as /dev/vda.
	Scratch bool `json:"scratch,omitempty"`
	// Volatile spares a disk that will not outlive its VM from being flushed as it changes.
	Volatile bool `json:"volatile,omitempty"`
	// Systemd has a guest that is still in its first stage make way for systemd.
	// Instead of a reply the session ends, and the next finds init as a service.
	Systemd bool `json:"systemd,omitempty"`
	// Modules says that the host will call the service of that name.
	Modules bool `json:"modules,omitempty"`
	Mounts
}

// FlushMode says what follows a flush.
type FlushMode string

// The modes of Flush.
const (
	Sync   FlushMode = "sync"
	Freeze FlushMode = "freeze" // the disk is clean, and writers wait until Thaw or Setup
	Thaw   FlushMode = "thaw"
)

// PutRequest places an archive as cp would place a source called Name.
type PutRequest struct {
	Name        String `json:"name"`
	Destination String `json:"destination"`
}

// String is a string that survives JSON even if it is not UTF-8, as paths and
// arguments need not be.
type String string

// MarshalText implements encoding.TextMarshaler.
func (s String) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(s)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *String) UnmarshalText(text []byte) error {
	raw, err := base64.StdEncoding.AppendDecode(nil, text)
	*s = String(raw)
	return err
}

// Strings is a list of what String holds.
type Strings []string

// MarshalJSON implements json.Marshaler.
func (list Strings) MarshalJSON() ([]byte, error) {
	raw := make([][]byte, len(list))
	for i, s := range list {
		raw[i] = []byte(s)
	}
	return json.Marshal(raw)
}

// UnmarshalJSON implements json.Unmarshaler.
func (list *Strings) UnmarshalJSON(data []byte) error {
	var raw [][]byte
	err := json.Unmarshal(data, &raw)
	*list = make(Strings, len(raw))
	for i, b := range raw {
		(*list)[i] = string(b)
	}
	return err
}
