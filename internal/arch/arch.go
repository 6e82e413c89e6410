// Package arch names the host's architecture, which is also the guest's: one
// binary runs on both.
package arch

import "runtime"

// The architectures that have images, as Go and Debian name them.
const (
	AMD64 = "amd64"
	ARM64 = "arm64"
)

// Host is the architecture that this binary was built for.
const Host = runtime.GOARCH

// Pick returns the value for Host.
func Pick[T any](amd64, arm64 T) T {
	if Host == ARM64 {
		return arm64
	}
	return amd64
}

// Machine is Host as `uname -m` names it.
func Machine() string { return Pick("x86_64", "aarch64") }
