package unixsock_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/unixsock"
)

func send(t *testing.T, from io.WriteCloser, to io.ReadCloser) {
	defer to.Close()
	expect.Must(io.WriteString(from, "hello"))
	expect.OK(t, from.Close())
	expect.Equal(t, string(expect.Must(io.ReadAll(to))), "hello")
}

func TestASocketDeeperThanAnAddressHolds(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("d", 200), "sock")
	expect.OK(t, os.Mkdir(filepath.Dir(path), 0o700))
	for range 2 {
		listener := expect.Must(unixsock.Listen(path))
		send(t, expect.Must(unixsock.Dial(t.Context(), path)), expect.Must(listener.Accept()))
		expect.OK(t, listener.Close())
		_, err := unixsock.Dial(t.Context(), path)
		expect.Error(t, err, path+": connect: connection refused")
	}
}

func TestPairLeavesNoOtherEndOpen(t *testing.T) {
	ours, theirs, err := unixsock.Pair()
	expect.OK(t, err)
	send(t, ours, theirs)
}
