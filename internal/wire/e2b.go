package wire

// E2B is for Dial. It leads to a TCP port of the guest or, for EnvdPort, to the HTTP server in
// init that answers E2B's SDKs about processes and files.
var E2B = Service[uint16, None]{Name: "e2b"}

// EnvdPort is the port that those SDKs ask for. Nothing in the guest listens on it.
const EnvdPort = 49983

// InterpreterPort is where the SDKs of the code interpreter call. Init answers, unless a program listens on it.
const InterpreterPort = 49999

// E2BUser is whom they act as unless they name another. It shares the UID of User.
const E2BUser = "user"

// Metrics is one sample of those that the server lists at /metrics, where the last is of the present. The sizes are bytes.
type Metrics struct {
	UnixTime   int64   `json:"timestampUnix"`
	CPUs       int     `json:"cpuCount"`
	CPUPercent float64 `json:"cpuUsedPct"`
	RAM        int64   `json:"memTotal"`
	RAMUsed    int64   `json:"memUsed"`
	RAMCached  int64   `json:"memCache"`
	Disk       int64   `json:"diskTotal"`
	DiskUsed   int64   `json:"diskUsed"`
}
