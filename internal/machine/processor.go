package machine

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// The keys of /proc/cpuinfo that identify a processor: first on x86-64, then on arm64.
var (
	modelKeys = []string{"vendor_id", "cpu family", "model", "model name", "stepping", "CPU implementer", "CPU variant", "CPU part", "CPU revision"}
	flagKeys  = []string{"flags", "Features"}
)

// Processor is the host's CPU, as far as a saved machine depends on it.
type Processor struct {
	// ID is a hash of the model and the flags, and Model one of the model alone.
	ID    string `json:"cpu"`
	Model string `json:"cpu_model,omitempty"`
	// Flags are the names of its features, with spaces between.
	Flags string `json:"cpu_flags,omitempty"`
}

// CPU returns the host's processor.
func CPU() Processor {
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return parseCPU(strings.NewReader(""))
	}
	defer f.Close()
	return parseCPU(f)
}

func parseCPU(cpuinfo io.Reader) (p Processor) {
	id, model := sha256.New(), sha256.New()
	for lines := bufio.NewScanner(cpuinfo); lines.Scan() && lines.Text() != ""; {
		switch key, rest, _ := strings.Cut(lines.Text(), "\t"); {
		case slices.Contains(modelKeys, key):
			model.Write(lines.Bytes())
		case slices.Contains(flagKeys, key):
			p.Flags = strings.Trim(rest, "\t: ")
		default:
			continue
		}
		id.Write(lines.Bytes())
	}
	p.ID, p.Model = fmt.Sprintf("%.8x", id.Sum(nil)), fmt.Sprintf("%.8x", model.Sum(nil))
	return p
}

// CheckResumes says why p cannot run a machine that was saved on another processor, if it cannot.
// Flags that p has in addition do no harm: a newer host kernel names more of them, and the guest
// goes on using those that it saw.
func (p Processor) CheckResumes(saved Processor) error {
	if p.ID == saved.ID {
		return nil
	}
	if p.Model != saved.Model {
		return errors.New("it was saved on another CPU")
	}
	have := strings.Fields(p.Flags)
	if lost := slices.DeleteFunc(strings.Fields(saved.Flags), func(flag string) bool { return slices.Contains(have, flag) }); len(lost) > 0 {
		return fmt.Errorf("the CPU no longer has %.100s", strings.Join(lost, ", "))
	}
	return nil
}
