package toolcall

import "syscall"

// The exit statuses that are not the host's.
const (
	exitUsage   = 2
	exitBroken  = 125
	exitUnknown = 127
	exitPipe    = 128 + int(syscall.SIGPIPE)
)

const lost = "lost the host, as in a suspend, a fork or a restore\nhint: the call may have been carried out, so check before you repeat it"

// Main is the main function of Role.
func Main(socket string, words []string) int {
	var request []byte
	for _, word := range words {
		request = append(append(request, word...), 0)
	}
	if len(request) > MaxRequest {
		return complain(exitUsage, "the arguments are over the limit of 1 MiB")
	}
	host, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err == nil {
		defer syscall.Close(host)
		err = retry(func() error { return syscall.Connect(host, &syscall.SockaddrUnix{Name: socket}) })
	}
	if is(err, syscall.ENOENT) {
		return complain(exitUnknown, "this sandbox has no tools\nhint: the user can declare some in sandbox.toml, and run `sandbox up`")
	}
	if err != nil {
		return complain(exitBroken, "cannot reach the host: "+socket+": "+err.Error())
	}
	_ = write(host, Append(nil, Words, request)) // the next read fails too
	return obey(host)
}

func obey(host int) int {
	var path string
	for {
		header, _ := read(host, HeaderSize)
		if len(header) < HeaderSize {
			return complain(exitBroken, lost)
		}
		kind, size := Header(header)
		payload, _ := read(host, size)
		if len(payload) < size {
			return complain(exitBroken, lost)
		}
		var err error
		switch kind {
		case ReadInput:
			if payload, err = input(); err != nil {
				return complain(exitBroken, "cannot read standard input: "+err.Error())
			}
			_ = write(host, Append(nil, Input, payload))
		case Stdout:
			path, err = "standard output", write(syscall.Stdout, payload)
		case Stderr:
			_ = write(syscall.Stderr, payload)
		case Path:
			path = string(payload)
		case File:
			err = save(path, payload)
		case Exit:
			return int(payload[0])
		}
		if is(err, syscall.EPIPE) {
			return exitPipe
		}
		if err != nil {
			return complain(exitBroken, "the call was carried out, but its result is lost: "+path+": "+err.Error())
		}
	}
}

// input never reads a terminal.
func input() ([]byte, error) {
	var stat syscall.Stat_t
	if syscall.Fstat(syscall.Stdin, &stat) != nil || stat.Mode&syscall.S_IFMT == syscall.S_IFCHR {
		return nil, nil
	}
	return read(syscall.Stdin, MaxRequest+1)
}

func save(path string, data []byte) error {
	if path == "-" {
		return write(syscall.Stdout, data)
	}
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_TRUNC|syscall.O_CLOEXEC, 0o666)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	return write(fd, data)
}

func complain(status int, text string) int {
	_ = write(syscall.Stderr, []byte("error: "+text+"\n"))
	return status
}

// read returns size bytes, or fewer at the end.
func read(fd, size int) ([]byte, error) {
	data := make([]byte, 0, min(size, 4096))
	for len(data) < size {
		if len(data) == cap(data) {
			data = append(data, data...)[:len(data)]
		}
		switch n, err := syscall.Read(fd, data[len(data):min(size, cap(data))]); {
		case is(err, syscall.EINTR) || is(err, syscall.EAGAIN):
			await(fd, false)
		case n <= 0:
			return data, err
		default:
			data = data[:len(data)+n]
		}
	}
	return data, nil
}

func write(fd int, data []byte) error {
	for len(data) > 0 {
		switch n, err := syscall.Write(fd, data); {
		case is(err, syscall.EINTR) || is(err, syscall.EAGAIN):
			await(fd, true)
		case err != nil:
			return err
		default:
			data = data[n:]
		}
	}
	return nil
}

// await waits for a standard stream, which its owner may have made non-blocking.
func await(fd int, toWrite bool) {
	if fd > syscall.Stderr {
		return
	}
	var reading, writing syscall.FdSet
	if toWrite {
		writing.Bits[0] = 1 << fd
	} else {
		reading.Bits[0] = 1 << fd
	}
	_, _ = syscall.Select(fd+1, &reading, &writing, nil, nil) // the caller tries again
}

func retry(call func() error) error {
	for {
		if err := call(); !is(err, syscall.EINTR) {
			return err
		}
	}
}

func is(err error, errno syscall.Errno) bool { return err == errno } //nolint:errorlint // syscall wraps nothing
