package machine

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// This file identifies what a saved machine depends on, besides its VMM and its kernel.

// HostKernel identifies the host's kernel.
func HostKernel() string {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:])
}

// Build identifies a program without reading all of it: by its build ID, or else by its size and time.
func Build(program string) string {
	if f, err := elf.Open(program); err == nil {
		defer f.Close()
		for _, name := range []string{".note.go.buildid", ".note.gnu.build-id"} {
			if section := f.Section(name); section != nil && section.Size > 24 {
				id, _ := section.Data()
				return fmt.Sprintf("%.8x", sha256.Sum256(id))
			}
		}
	}
	info, err := os.Stat(program)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano())
}
