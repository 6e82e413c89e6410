//go:build !amd64

package qemu

import "time"

// readTSC stands in for a counter that only x86 has, and only its guests ask about.
func readTSC() int64 { return time.Now().UnixNano() }
