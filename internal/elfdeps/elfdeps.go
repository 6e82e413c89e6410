// Package elfdeps finds the files that a program of this host needs to start.
package elfdeps

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// Deps lists a program's dynamic loader and libraries. It is empty for a static program.
type Deps struct {
	Loader    string
	Libraries map[string]string // paths, by the name the program asks for
}

// Of returns the dependencies of program. It asks the program's own loader, as ldd does.
func Of(program *os.File) (Deps, error) {
	f, err := elf.NewFile(program)
	if err != nil {
		return Deps{}, fmt.Errorf("read %s: %w", program.Name(), err)
	}
	var deps Deps
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			if err != nil {
				return Deps{}, err
			}
			deps.Loader = string(bytes.TrimRight(name, "\x00"))
		}
	}
	if deps.Loader == "" {
		return deps, nil
	}
	// Pass the program by descriptor, since `go run` deletes the file that it runs.
	list := exec.Command(deps.Loader, "--list", "/proc/self/fd/3")
	list.Env, list.ExtraFiles = []string{}, []*os.File{program}
	out, err := list.Output()
	if err != nil {
		return Deps{}, fmt.Errorf("list the libraries of %s: %w", program.Name(), err)
	}
	deps.Libraries = map[string]string{}
	for line := range strings.Lines(string(out)) {
		if fields := strings.Fields(line); len(fields) >= 3 && fields[1] == "=>" && !strings.Contains(fields[0], "/") {
			deps.Libraries[fields[0]] = fields[2]
		}
	}
	return deps, nil
}
