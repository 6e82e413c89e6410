package wire

import "encoding/json"

// SFTPRole is the argument that makes this binary an SFTP server on its
// standard streams.
const SFTPRole = "--serve-sftp"

// The guest's services for SSH, which itself ends on the host.
var (
	// Login sends the named user's Account, and lasts until the caller hangs up.
	Login = Service[string, None]{Name: "ssh-login"}
	// TunnelDial connects to a socket, sends its Endpoint, and splices.
	TunnelDial = Service[Endpoint, None]{Name: "ssh-dial"}
	// TunnelListen sends the Endpoint that it has bound, and listens until the
	// caller sends End or hangs up.
	TunnelListen = Service[ListenRequest, None]{Name: "ssh-listen"}
	// TunnelAccept waits for a connection to a bound Endpoint, sends the peer's,
	// and splices. The host asks for each, so a guest cannot flood it.
	TunnelAccept = Service[Endpoint, None]{Name: "ssh-accept"}
)

// Account is what it takes to start a user's sessions.
type Account struct {
	Home  string   `json:"home"`
	Shell string   `json:"shell"`
	SFTP  []string `json:"sftp"` // a command
}

// Endpoint is a TCP address or, if it has a Path, a Unix socket.
type Endpoint struct {
	Host string `json:"host,omitempty"`
	Port uint16 `json:"port,omitempty"`
	Path string `json:"path,omitempty"`
}

// ListenRequest says where to listen, and who owns a Unix socket.
type ListenRequest struct {
	Endpoint
	User string `json:"user"`
}

// ReceiveData returns the value in the next frame, which must be Data.
func ReceiveData[T any](s *Stream) (T, error) {
	var v T
	kind, payload, err := s.Receive()
	if err != nil {
		return v, err
	}
	if kind != Data {
		return v, unexpected(kind)
	}
	err = json.Unmarshal(payload, &v)
	return v, err
}
