// Package vmtest is the conformance suite of vm.Driver. It boots real guests on
// the driver that SANDBOX_DRIVER names: `make test` runs it on QEMU, and
// `make test-firecracker` on Firecracker.
package vmtest
