package devtools

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

// answering returns a session with a browser that answers each call with the next reply.
func answering(t *testing.T, handlers Handlers, replies ...string) Session {
	ours, theirs := net.Pipe()
	go func() {
		calls := bufio.NewReader(theirs)
		for _, reply := range replies {
			_, _ = calls.ReadString(0)
			_, _ = io.WriteString(theirs, reply+"\x00")
		}
	}()
	conn := NewConn(ours)
	t.Cleanup(conn.Close)
	conn.Listen(handlers)
	return Session{Conn: conn}
}

func TestBadRepliesFailOnlyTheirCalls(t *testing.T) {
	s := answering(t, nil,
		`{"id":1,"result":{"data":"`+strings.Repeat("A", MaxMessage)+`"}}`,
		`{"id":2,"result":{"data":7}}`,
		`{"id":3,"error":{"message":"\u001b[2J`+strings.Repeat("x", 9999)+`"}}`,
		"not JSON\x00"+`{"id":99,"result":{}}`+"\x00"+`{"id":4,"result":{"data":"aGk="}}`+"\x00"+`{"id":4,"result":{}}`,
	)
	expect.Is(t, CaptureScreenshot.Do(t.Context(), s, None{}), ErrTooLarge)
	expect.Error(t, CaptureScreenshot.Do(t.Context(), s, None{}), "malformed")
	expect.Error(t, CaptureScreenshot.Do(t.Context(), s, None{}), `"\x1b[2J`+strings.Repeat("x", 196)+`"`)
	expect.Equal(t, string(expect.Must(CaptureScreenshot.Call(t.Context(), s, None{})).Data), "hi")
}

func TestABrowserThatOnlyAsksIsHungUpOn(t *testing.T) {
	handlers := Handlers{}
	RequestPaused.Handle(handlers, func(s Session, _ PausedRequest) { ContinueRequest.Send(s, Request{}) })
	s := answering(t, handlers, strings.Repeat(fmt.Sprintf(`{"method":%q,"params":{}}`+"\x00", RequestPaused), 2*maxUnsent))
	expect.Is(t, GetCookies.Do(t.Context(), s, None{}), ErrClosed)
}

func TestASmallReplyCannotDecodeToAHugeOne(t *testing.T) {
	list := func(name, element string, count int) string {
		return fmt.Sprintf(`{%q:[%s%s]}`, name, strings.Repeat(element+",", count-1), element)
	}
	handlers := Handlers{}
	FrameNavigated.Handle(handlers, func(Session, Frames) { t.Error("the event was decoded") })
	s := answering(t, handlers,
		`{"id":1,"result":`+list("cookies", "0", maxValues+1)+`}`,
		`{"id":2,"result":`+list("documents", "{}", maxDocuments+1)+`}`,
		`{"method":"Page.frameNavigated","params":`+list("childFrames", "{}", maxValues+1)+"}\x00"+
			`{"id":3,"result":{"errorText":"\"`+strings.Repeat(",", maxValues+1)+`"}}`,
		`{"id":4,"result":`+list("strings", `""`, maxValues+1)+`}`,
	)
	expect.Is(t, GetCookies.Do(t.Context(), s, None{}), ErrTooLarge)
	expect.Is(t, CaptureSnapshot.Do(t.Context(), s, SnapshotRequest{}), ErrTooLarge)
	expect.OK(t, Navigate.Do(t.Context(), s, Address{}))
	expect.OK(t, CaptureSnapshot.Do(t.Context(), s, SnapshotRequest{}))
}
