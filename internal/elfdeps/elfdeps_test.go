package elfdeps_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/elfdeps"
	"github.com/sandbox/sandbox/internal/expect"
)

// depsOf asks about a program that has been deleted, as `go run` does.
func depsOf(t *testing.T, program []byte) (elfdeps.Deps, error) {
	path := filepath.Join(t.TempDir(), "program")
	expect.OK(t, os.WriteFile(path, program, 0o700))
	f := expect.Must(os.Open(path))
	defer f.Close()
	expect.OK(t, os.Remove(path))
	return elfdeps.Of(f)
}

func TestADynamicProgramGetsItsLoaderAndLibraries(t *testing.T) {
	program := expect.Must(os.ReadFile(expect.Must(exec.LookPath("ls"))))
	deps := expect.Must(depsOf(t, program))
	expect.Contains(t, deps.Loader, "/ld-")
	for _, name := range expect.Must(expect.Must(elf.NewFile(bytes.NewReader(program))).ImportedLibraries()) {
		if name != filepath.Base(deps.Loader) {
			expect.Equal(t, expect.Must(os.Stat(deps.Libraries[name])).Mode().IsRegular(), true)
		}
	}
}

func TestAStaticProgramNeedsNothing(t *testing.T) {
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1}
	expect.Equal(t, expect.Must(depsOf(t, expect.Must(binary.Append(nil, binary.LittleEndian, header)))), elfdeps.Deps{})
}

func TestAScriptIsRefused(t *testing.T) {
	_, err := depsOf(t, []byte("#!/bin/sh\necho not a program\n"))
	expect.Error(t, err, "bad magic number")
}
