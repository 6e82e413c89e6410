package spec

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
)

// This file has the parsers, bounds and wording of the rows of Table.

func parseImage(text string) (string, error) {
	if text == "" {
		return "", errors.New("it names no image")
	}
	return text, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, hint.With(fmt.Errorf("%q is not a count", text), "use a whole number, 1 or more")
	}
	return n, nil
}

// roundUp returns s in whole MiB, which is what a VMM takes.
func (s Size) roundUp() Size { return (s + MiB - 1) / MiB * MiB }

func parseIdle(text string) (seconds int, _ error) {
	switch d, err := time.ParseDuration(text); {
	case text == "never" || err == nil && d == 0:
		return Never, nil
	case err == nil && d >= time.Second:
		return int(d / time.Second), nil
	default:
		return 0, errors.New("it takes a second or more, as in 30m, or never")
	}
}

func describeIdle(seconds int) string {
	if seconds == Never {
		return "never suspends"
	}
	return "suspends after " + (time.Duration(seconds) * time.Second).String()
}

func checkCPUs(n int) error {
	if n < 1 || n > maxCPUs {
		return hint.With(fmt.Errorf("a sandbox cannot have %d CPUs", n), "give it 1 to %d", maxCPUs)
	}
	return nil
}

func checkRAM(size Size) error {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)
	if maxRAM := max(defaultRAM, Size(host.Totalram)*Size(host.Unit)/GiB*GiB); size < minRAM || size > maxRAM {
		return hint.With(fmt.Errorf("a sandbox cannot have %v of RAM", size), "on this host, give it %v to %v", minRAM, maxRAM)
	}
	return nil
}

func checkDisk(size Size) error {
	if size < minDisk || size > maxDisk {
		return hint.With(fmt.Errorf("a sandbox cannot have a disk of %v", size), "give it %v to %v", minDisk, maxDisk)
	}
	return nil
}

func driverDiffers(have, want string) string {
	if want == Auto {
		return ""
	}
	return have + ", not " + want
}

func agentDiffers(have, want string) string {
	switch have, want = cmp.Or(have, NoAgent), cmp.Or(want, NoAgent); have {
	case want:
		return ""
	case NoAgent:
		return "no agent, and " + want + " can be added only at a boot"
	default:
		return "the agent " + have + ", not " + want
	}
}
