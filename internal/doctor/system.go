package doctor

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/ui"
)

// System describes the host, for a bug report.
func System() []Finding {
	var memory unix.Sysinfo_t
	_ = unix.Sysinfo(&memory)
	system := fmt.Sprintf("%s, Linux %s", valueIn("/etc/os-release", "PRETTY_NAME", "="), machine.HostKernel())
	hardware := fmt.Sprintf("%d × %s (%s), %s of RAM",
		runtime.NumCPU(), valueIn("/proc/cpuinfo", "model name", ":"), runtime.GOARCH, ui.Bytes(int64(memory.Totalram)*int64(memory.Unit)))
	return []Finding{{"system", OK, system, ""}, {"hardware", OK, hardware, ""}}
}

// valueIn returns the first value of key in a file with one key on each line.
func valueIn(file, key, separator string) (value string) {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if name, rest, _ := strings.Cut(line, separator); strings.TrimSpace(name) == key {
			value = strings.Trim(rest, "\"' \n")
			break
		}
	}
	return cmp.Or(value, "unknown")
}
