package machine

import (
	"bufio"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// This file identifies what a saved machine depends on, besides its VMM and its kernel.

// cpuKeys are the keys of /proc/cpuinfo that identify a processor: first on x86-64, then on arm64.
var cpuKeys = []string{
	"vendor_id", "cpu family", "model", "model name", "stepping", "flags",
	"CPU implementer", "CPU variant", "CPU part", "CPU revision", "Features",
}

// CPU identifies the host's processor, with the features that a guest sees.
func CPU() string {
	h := sha256.New()
	if f, err := os.Open("/proc/cpuinfo"); err == nil {
		defer f.Close()
		for lines := bufio.NewScanner(f); lines.Scan() && lines.Text() != ""; {
			key, _, _ := strings.Cut(lines.Text(), "\t")
			if slices.Contains(cpuKeys, key) {
				h.Write(lines.Bytes())
			}
		}
	}
	return fmt.Sprintf("%.8x", h.Sum(nil))
}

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
