package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire/link"
)

var echo = Service[Strings, Strings]{Name: "echo"}

func echoing(handler func(*Stream, Strings) (Strings, error)) Mux {
	m := Mux{}
	echo.Handle(m, handler)
	return m
}

func same(_ *Stream, list Strings) (Strings, error) { return list, nil }

// connect returns the host's session with a guest, which gets one connection.
func connect(t *testing.T, guest func(accept func() (io.ReadWriteCloser, error))) *Session {
	near, far := net.Pipe()
	go guest(once[io.ReadWriteCloser](far))
	dial := once(near)
	s := expect.Must(Dial(t.Context(), func(context.Context) (net.Conn, error) { return dial() }))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func once[T io.Closer](conn T) func() (T, error) {
	var used error
	return func() (T, error) {
		defer func() { used = net.ErrClosed }()
		return conn, used
	}
}

func session(t *testing.T, m Mux) Opener {
	return connect(t, func(accept func() (io.ReadWriteCloser, error)) { _ = Serve(accept, m) }).Open
}

func piped(answer func(net.Conn)) Opener {
	return func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			answer(far)
		}()
		return near, nil
	}
}

// eachRoute runs a test straight to a guest, and through a supervisor.
func eachRoute(t *testing.T, m Mux, test func(*testing.T, Opener)) {
	t.Run("direct", func(t *testing.T) { test(t, session(t, m)) })
	t.Run("relayed", func(t *testing.T) {
		supervisor, guest := Mux{}, session(t, m)
		echo.Relay(supervisor, guest)
		Exec.Relay(supervisor, guest)
		test(t, piped(supervisor.Answer))
	})
}

func TestStringsNeedNotBeUTF8(t *testing.T) {
	odd := Strings{"\xff\xfe", "", "a\x00b", "<é>"}
	m := Mux{}
	Exec.Handle(m, func(_ *Stream, cmd Command) (Exit, error) {
		if string(cmd.Dir) != odd[0] {
			return Exit{}, errors.New("the directory changed")
		}
		return Exit{Status: 3}, nil
	})
	echo.Handle(m, same)
	eachRoute(t, m, func(t *testing.T, open Opener) {
		expect.Equal(t, expect.Must(echo.Call(t.Context(), open, odd)), odd)
		expect.Equal(t, expect.Must(Exec.Call(t.Context(), open, Command{Dir: String(odd[0])})), Exit{Status: 3})
	})
}

func TestAFailureKeepsItsHintAndDetailWithinBounds(t *testing.T) {
	m := echoing(func(_ *Stream, s Strings) (Strings, error) {
		return nil, hint.With(hint.WithDetail(errors.New(s[0]), s[1]), "%s", s[2])
	})
	long := strings.Repeat("x", 10000)
	eachRoute(t, m, func(t *testing.T, open Opener) {
		for _, c := range [][2]Strings{
			{{"100%d", "a\nb", "try %s"}, {"100%d", "a\nb", "try %s"}},
			{{long, long, long}, {long[:4096], long[:8192], long[:1024]}},
		} {
			_, err := echo.Call(t.Context(), open, c[0])
			expect.Equal(t, Strings{err.Error(), hint.Detail(err), hint.Of(err)}, c[1])
		}
	})
}

func TestBulkDataGoesBothWays(t *testing.T) {
	data := expect.Noise(1, 3*streamWindow+1)
	m := echoing(func(s *Stream, _ Strings) (Strings, error) {
		_, err := io.Copy(s.Writer(), s.Reader())
		return Strings{"done"}, errors.Join(err, s.Send(End, nil))
	})
	eachRoute(t, m, func(t *testing.T, open Opener) {
		var got []byte
		reply, err := echo.Converse(t.Context(), open, nil, func(s *Stream) (Strings, error) {
			go func() {
				_, _ = s.Writer().Write(data)
				_ = s.Send(End, nil)
			}()
			got, _ = io.ReadAll(s.Reader())
			return echo.Reply(s)
		})
		expect.OK(t, err)
		expect.Equal(t, reply, Strings{"done"})
		expect.Equal(t, bytes.Equal(got, data), true)
	})
}

func TestCancellingACallReachesItsHandler(t *testing.T) {
	started, ended, cause := make(chan None), make(chan error), errors.New("interrupted")
	m := echoing(func(s *Stream, _ Strings) (Strings, error) {
		started <- None{}
		_, _, err := s.Receive()
		ended <- err
		return nil, err
	})
	eachRoute(t, m, func(t *testing.T, open Opener) {
		ctx, cancel := context.WithCancelCause(t.Context())
		go func() { <-started; cancel(cause) }()
		_, err := echo.Call(ctx, open, nil)
		expect.Is(t, err, cause)
		expect.Is(t, <-ended, ErrLost)
	})
}

func TestSizeLimits(t *testing.T) {
	open := session(t, echoing(same))
	for size, want := range map[int]string{
		MaxPayload / 2: "",
		MaxPayload:     "over the limit of 262144", // only as a reply
		maxRequest:     "over the limit of 4194304",
	} {
		_, err := echo.Call(t.Context(), open, Strings{strings.Repeat("x", size)})
		expect.Error(t, err, want)
	}
}

func TestRequestsFromOtherReleases(t *testing.T) {
	open := piped(echoing(same).Answer)
	for request, want := range map[string]string{
		`{"service":"echo","body":[]}`:               "",
		`{"service":"echo","version":999,"body":[]}`: "another release",
		`{"service":"unheard-of","body":[]}`:         `cannot serve "unheard-of"`,
		`{"service":"echo","body":7}`:                "malformed request for echo",
		`{`:                                          "malformed request",
	} {
		s := &Stream{conn: expect.Must(open(t.Context()))}
		expect.OK(t, s.Send(kindRequest, []byte(request)))
		_, err := echo.Reply(s)
		expect.Error(t, err, want)
	}
}

// recording is a peer that has already said all that it will.
type recording struct {
	net.Conn
	in  io.Reader
	out io.Writer
}

func (r recording) Read(p []byte) (int, error)  { return r.in.Read(p) }
func (r recording) Write(p []byte) (int, error) { return r.out.Write(p) }
func (recording) Close() error                  { return nil }

func framed(kind Kind, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload)))) + payload
}

func TestOnlyAFrozenRequestHasNoVersion(t *testing.T) {
	var frozen, versioned strings.Builder
	expect.OK(t, Shutdown.send(&Stream{conn: recording{out: &frozen}}, None{}))
	expect.OK(t, Clock.send(&Stream{conn: recording{out: &versioned}}, 0))
	expect.Equal(t, frozen.String(), "\x01\x00\x00\x00\x20"+`{"service":"shutdown","body":{}}`)
	expect.Contains(t, versioned.String(), `"version":`)
}

func TestStreamsAreCapped(t *testing.T) {
	open := session(t, Mux{})
	for range MaxStreams {
		expect.Must(open(t.Context()))
	}
	_, err := open(t.Context())
	expect.Error(t, err, "which is the limit")
}

func TestFinishedCallsDoNotCountTowardsTheCap(t *testing.T) {
	open := session(t, echoing(same))
	for range 2 * MaxStreams {
		_, err := echo.Call(t.Context(), open, nil)
		expect.OK(t, err)
	}
}

func TestAPingEndsTheSessionUnanswered(t *testing.T) {
	answered := make(chan error)
	s := connect(t, func(accept func() (io.ReadWriteCloser, error)) {
		l := expect.Must(link.Listen(Version, accept).Accept())
		_, _ = l.Write([]byte{1: muxTypePing, 3: 1, muxHeaderSize - 1: 0})
		_, err := l.Read(make([]byte, 1))
		answered <- err
	})
	expect.Is(t, <-answered, net.ErrClosed)
	<-s.Done()
	_, err := s.Open(t.Context())
	expect.Is(t, err, ErrLost)
}

func TestRunKeepsInputWithinItsWindowAndSignalsPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		streams, signals := make(chan net.Conn), make(chan syscall.Signal)
		open := piped(func(c net.Conn) { streams <- c; <-t.Context().Done() })
		var stdout, stderr strings.Builder
		exit := make(chan Exit)
		go func() {
			input := bytes.NewReader(make([]byte, InputWindow*3/2))
			exit <- expect.Must(Run(t.Context(), open, Command{}, Streams{Stdin: input, Stdout: &stdout, Stderr: &stderr, Signals: signals}))
		}()
		guest, arrived := &Stream{conn: <-streams}, make(chan Kind, 100)
		go func() {
			for kind, _, err := guest.Receive(); err == nil; kind, _, err = guest.Receive() {
				arrived <- kind
			}
		}()
		drain := func() map[Kind]int {
			synctest.Wait()
			kinds := map[Kind]int{}
			for len(arrived) > 0 {
				kinds[<-arrived]++
			}
			return kinds
		}
		const piece = 64 << 10
		expect.Equal(t, drain(), map[Kind]int{kindRequest: 1, Data: InputWindow/piece - 1})
		signals <- syscall.SIGINT
		expect.Equal(t, drain(), map[Kind]int{Signal: 1})
		expect.OK(t, SendJSON(guest, Credit, InputWindow))
		expect.Equal(t, drain(), map[Kind]int{Data: InputWindow/piece/2 + 1, End: 1})
		expect.OK(t, errors.Join(guest.Send(Data, []byte("out")), guest.Send(Stderr, []byte("err")), SendJSON(guest, kindReply, Exit{Status: 130})))
		expect.Equal(t, <-exit, Exit{Status: 130})
		expect.Equal(t, stdout.String()+"|"+stderr.String(), "out|err")
	})
}

var answers = map[string]string{
	framed(Data, "a") + framed(Credit, "1") + framed(kindReply, "{}"): "",

	framed(Data, "abc")[:6]:             ErrLost.Error(),
	"\x04\xff\xff\xff\xff":              "over the limit",
	framed(Signal, "9"):                 "unexpected frame",
	framed(Credit, "-1"):                "cannot unmarshal",
	framed(kindReply, `{"status":256}`): "malformed reply",
	framed(kindFailure, "["):            "malformed failure",
}

func runAgainst(ctx context.Context, answer string, output io.Writer) error {
	open := func(context.Context) (net.Conn, error) {
		return recording{in: strings.NewReader(answer), out: io.Discard}, nil
	}
	_, err := Run(ctx, open, Command{}, Streams{Stdout: output, Stderr: output})
	return err
}

func TestRunRefusesMalformedAnswers(t *testing.T) {
	for answer, want := range answers {
		expect.Error(t, runAgainst(t.Context(), answer, io.Discard), want)
	}
}

func FuzzRun(f *testing.F) {
	for answer := range answers {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		var output bytes.Buffer
		err := runAgainst(t.Context(), answer, &output)
		if output.Len() > len(answer) || err == nil && !strings.Contains(answer, string(rune(kindReply))) {
			t.Errorf("made up an answer: output %q, error %v", &output, err)
		}
	})
}
