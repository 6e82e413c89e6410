// Package cmdline gives the process's arguments to the roles that run from an init function.
//
// Go initializes a package that imports only syscall before the libraries in this binary,
// whose set-up is most of its start. Such a package cannot use os.Args.
package cmdline

import "syscall"

// Args is os.Args. It is empty without /proc, and main then sees the role.
var Args = withoutLoader(Split(read()))

func read() []byte {
	fd, err := syscall.Open("/proc/self/cmdline", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	for line := make([]byte, 0, 4096); ; {
		if len(line) == cap(line) {
			line = append(line, line...)[:len(line)]
		}
		switch n, err := syscall.Read(fd, line[len(line):cap(line)]); {
		case err != nil:
			return nil
		case n == 0:
			return line
		default:
			line = line[:len(line)+n]
		}
	}
}

// withoutLoader drops the words of a dynamic loader that runs this binary.
func withoutLoader(args []string) []string {
	if len(args) > 3 && args[1] == "--library-path" {
		return args[3:]
	}
	return args
}

// Split returns the words in line, each of which ends in a NUL.
func Split(line []byte) []string {
	// A guest can send a million, and a list that grew would take five times its size.
	count := 0
	for _, b := range line {
		if b == 0 {
			count++
		}
	}
	words, start := make([]string, 0, count), 0
	for i, b := range line {
		if b == 0 {
			words, start = append(words, string(line[start:i])), i+1
		}
	}
	return words
}
