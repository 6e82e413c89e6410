package envd

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	sampleEvery = 5 * time.Second
	keptSamples = int(time.Hour / sampleEvery)
)

// recordMetrics never returns.
func (s *Server) recordMetrics() {
	for {
		latest := measure(sampleEvery)
		s.mu.Lock()
		s.samples = append(s.samples[max(0, len(s.samples)+1-keptSamples):], latest)
		s.mu.Unlock()
	}
}

func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	present := measure(100 * time.Millisecond)
	s.mu.Lock()
	all := append(slices.Clone(s.samples), present)
	s.mu.Unlock()
	writeJSON(w, http.StatusOK, all)
}

// measure waits for period, and gives the processors' use during it with the sizes at its end.
func measure(period time.Duration) wire.Metrics {
	busyBefore, allBefore := ticks()
	time.Sleep(period)
	busy, all := ticks()
	ram, _ := os.ReadFile("/proc/meminfo")
	bytesOf := func(field string) (kib int64) {
		_, rest, _ := strings.Cut("\n"+string(ram), "\n"+field+":")
		_, _ = fmt.Sscan(rest, &kib)
		return kib << 10
	}
	var disk unix.Statfs_t
	_ = unix.Statfs("/", &disk)
	return wire.Metrics{
		UnixTime: time.Now().Unix(), CPUs: runtime.NumCPU(), CPUPercent: 100 * float64(busy-busyBefore) / float64(max(all-allBefore, 1)),
		RAM: bytesOf("MemTotal"), RAMUsed: bytesOf("MemTotal") - bytesOf("MemAvailable"), RAMCached: bytesOf("Cached"),
		Disk: int64(disk.Blocks) * disk.Bsize, DiskUsed: int64(disk.Blocks-disk.Bfree) * disk.Bsize,
	}
}

// ticks returns the processors' time since the boot.
func ticks() (busy, all int64) {
	var user, nice, system, idle, waiting int64
	stat, _ := os.ReadFile("/proc/stat")
	_, _ = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d", &user, &nice, &system, &idle, &waiting)
	busy = user + nice + system
	return busy, busy + idle + waiting
}
