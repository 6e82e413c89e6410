package envd

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

func serveMetrics(w http.ResponseWriter, _ *http.Request) {
	const sample = 100 * time.Millisecond
	busyBefore, allBefore := ticks()
	time.Sleep(sample)
	busy, all := ticks()
	ram, _ := os.ReadFile("/proc/meminfo")
	bytesOf := func(field string) (kib int64) {
		_, rest, _ := strings.Cut("\n"+string(ram), "\n"+field+":")
		_, _ = fmt.Sscan(rest, &kib)
		return kib << 10
	}
	var disk unix.Statfs_t
	_ = unix.Statfs("/", &disk)
	writeJSON(w, http.StatusOK, wire.Metrics{
		CPUs: runtime.NumCPU(), CPUPercent: 100 * float64(busy-busyBefore) / float64(max(all-allBefore, 1)),
		RAM: bytesOf("MemTotal"), RAMUsed: bytesOf("MemTotal") - bytesOf("MemAvailable"), RAMCached: bytesOf("Cached"),
		Disk: int64(disk.Blocks) * disk.Bsize, DiskUsed: int64(disk.Blocks-disk.Bfree) * disk.Bsize,
	})
}

// ticks returns the processors' time since the boot.
func ticks() (busy, all int64) {
	var user, nice, system, idle, waiting int64
	stat, _ := os.ReadFile("/proc/stat")
	_, _ = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d", &user, &nice, &system, &idle, &waiting)
	busy = user + nice + system
	return busy, busy + idle + waiting
}
