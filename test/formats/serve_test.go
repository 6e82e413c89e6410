package formats

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

// In serve-1, a client has paused its sandbox.
func TestFormat1OfServeIsTakenOver(t *testing.T) {
	u := copyFixture(t, "serve-1")
	expect.OK(t, os.MkdirAll(u.path("project"), 0o700))
	u.sees("up e2b-box --ram 256M")
	u.sees("down e2b-box")
	server := exec.Command(bench.Binary, "serve", "--listen", "127.0.0.1:0")
	server.Env = bench.Environment(u.dir)
	notes := expect.Must(server.StderrPipe())
	expect.OK(t, server.Start())
	defer server.Wait()                       //nolint:errcheck // the answer is what counts
	defer server.Process.Signal(os.Interrupt) //nolint:errcheck // likewise
	line := make([]byte, 4096)
	address := regexp.MustCompile(`127.0.0.1:\d+`).Find(line[:expect.Must(notes.Read(line))])

	request := expect.Must(http.NewRequest(http.MethodGet, "http://"+string(address)+"/sandboxes/box", nil))
	request.Header.Set("X-Api-Key", "e2b_"+strings.Repeat("0", 40))
	reply, err := http.DefaultClient.Do(request)
	expect.OK(t, err)
	defer reply.Body.Close()
	answer := string(expect.Must(io.ReadAll(reply.Body)))
	expect.Contains(t, answer, `"envdAccessToken":"made-up-token"`)
	expect.Contains(t, answer, `"state":"paused","metadata":{"team":"red"}`)
}
