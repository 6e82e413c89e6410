package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestAProcessOutlivesItsCaller(t *testing.T) {
	u := newUser(t)
	u.sandbox("up", "--ram", "256M")
	caller := sandbox.Caller{Env: config.Env{Vars: environment(u.dir), WorkDir: u.dir}, Report: ui.New(nil, os.Stdout, os.Stderr)}
	box := expect.Must(expect.Must(caller.Manager()).Default())
	detach := func(script string) wire.ProcessID {
		p := expect.Must(box.Command(t.Context(), wire.Command{Args: []string{"sh", "-c", script}, Detach: true}, sandbox.CommandOptions{}))
		return expect.Must(p.Run(t.Context(), wire.Streams{})).ID
	}
	var missed int64
	follow := func(ctx context.Context, id wire.ProcessID, out io.Writer, signals chan syscall.Signal) (wire.Exit, error) {
		return expect.Must(box.Attach(ctx, wire.AttachRequest{ID: id, Want: wire.WantOutput})).Run(ctx, wire.Streams{Stdout: out, Signals: signals, Cut: func(n int64) { missed += n }})
	}

	// Its output and its status are there after its end, any number of times.
	id := detach("echo one; echo two >&2; exit 7")
	for range 2 {
		var out strings.Builder
		expect.Equal(t, expect.Must(follow(t.Context(), id, &out, nil)), wire.Exit{ID: id, Status: 7})
		expect.Equal(t, slices.Sorted(strings.Lines(out.String())), []string{"one\n", "two\n"})
	}

	// It survives a follower and a suspend, and takes signals from the next follower.
	id = detach("echo ready; exec sleep 900")
	ctx, leave := context.WithCancel(t.Context())
	screen := &session{user: u}
	go func() { _, _ = follow(ctx, id, screen, nil) }()
	screen.sees("ready")
	leave()
	u.sandbox("suspend")
	expect.Equal(t, u.sleeps(), "1")
	signals := make(chan syscall.Signal, 1)
	signals <- syscall.SIGTERM
	expect.Equal(t, expect.Must(follow(t.Context(), id, io.Discard, signals)).Status, 143)

	// An attached command has an entry too, with only the end of a long output.
	u.sandbox("exec", "--", "sh", "-c", "head -c 1000000 /dev/zero; echo end")
	all := expect.Must(box.Processes(t.Context()))
	var out strings.Builder
	expect.Must(follow(t.Context(), all[len(all)-1].ID, &out, nil))
	if !strings.HasSuffix(out.String(), "end\n") || missed == 0 || missed+int64(out.Len()) != 1000004 {
		t.Errorf("got %d bytes, and %d skipped", out.Len(), missed)
	}
	_, err := follow(t.Context(), 9999, io.Discard, nil)
	expect.Equal(t, errcode.Of(err), errcode.NotFound)
}

func TestWhatACommandWroteSurvivesAKillAtItsEnd(t *testing.T) {
	u := newUser(t)
	u.sandbox("up", "--ram", "256M")
	for round := range 3 {
		var status sandbox.Status
		u.must(json.Unmarshal([]byte(u.sandbox("status", "--json")), &status))
		u.sandbox("exec", "--", "sh", "-c", fmt.Sprintf("mkdir %d; seq 200000 >%[1]d/file", round))
		u.must(syscall.Kill(status.VMMPID, syscall.SIGKILL))
		eventually(u.isQuiet)
		expect.Contains(t, u.sandbox("exec", "--", "tail", "-n1", fmt.Sprint(round, "/file")), "200000\n")
	}
}

func TestALongLivedFrontCollectsNoZombies(t *testing.T) {
	u := newUser(t)
	server := u.start("mcp")
	server.types(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}` + "\n")
	server.sees("serverInfo")
	server.types(`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n")
	for id, isUp := 2, false; !isUp; id++ { // a call gives up on a slow start
		server.types(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"run","arguments":{"command":"true"}}}`, id) + "\n")
		server.sees(`"result"`)
		isUp = u.has("default/control.sock")
	}
	var status sandbox.Status
	u.must(json.Unmarshal([]byte(u.sandbox("status", "--json")), &status))
	u.sandbox("down")
	if !eventually(func() bool { return syscall.Kill(status.SupervisorPID, 0) != nil }) {
		t.Error("the supervisor was never waited for")
	}
	server.signal(syscall.SIGTERM)
	server.wait()
}
