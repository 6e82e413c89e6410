package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// rig is a broker, as a test talks to it.
type rig struct {
	*Broker
	t        *testing.T
	declared Declared
	log      bytes.Buffer // under Broker.mu
}

func newRig(t *testing.T, grants ...Grant) *rig {
	r := &rig{t: t, declared: Declared{Sandbox: "box", Project: t.TempDir()}}
	r.Broker = &Broker{Sandbox: "box", Log: &r.log, Dir: filepath.Join(t.TempDir(), "async")}
	r.Grant(grants...)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) declare(tool spec.Tool, secrets ...spec.Secret) *rig {
	tool.Name, tool.Source = "t", "sandbox.toml"
	r.SetSecrets(nil, secrets)
	r.declared.Env = config.ProcessEnv()
	r.Grant(r.declared.Grants([]spec.Tool{tool}, secrets)...)
	return r
}

func (r *rig) start(ctx context.Context, words ...string) <-chan Reply {
	done := make(chan Reply, 1)
	go func() { done <- r.Run(ctx, Request{Words: words}) }()
	return done
}

// want checks a reply's status, and that text is in its output, which it returns.
func (r *rig) want(reply Reply, exit int, text string) string {
	r.t.Helper()
	out := string(reply.Stdout) + string(reply.Stderr)
	if reply.Exit != exit || !strings.Contains(out, text) {
		r.t.Fatalf("got status %d and %.2000q, want %d and %q", reply.Exit, out, exit, text)
	}
	return out
}

func (r *rig) call(line string, exit int, text string) string {
	r.t.Helper()
	return r.want(r.Run(r.t.Context(), Request{Words: strings.Fields(line)}), exit, text)
}

func (r *rig) async(line string) (id string) {
	r.t.Helper()
	id, _, _ = strings.Cut(r.call("--async "+line, 0, "async wait"), "\n")
	return id
}

func (r *rig) question() Question {
	eventually(r.t, func() bool { return len(r.Questions()) > 0 })
	return r.Questions()[0]
}

func (r *rig) events() (events []Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for line := range bytes.Lines(r.log.Bytes()) {
		var e Event
		expect.OK(r.t, json.Unmarshal(line, &e))
		events = append(events, e)
	}
	return events
}

func (r *rig) verdicts() string {
	var verdicts []string
	for _, e := range r.events() {
		verdicts = append(verdicts, string(e.Verdict))
	}
	return strings.Join(verdicts, " ")
}

func eventually(t *testing.T, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened")
		}
	}
}

func secret(name, value string, hosts ...string) spec.Secret {
	s := spec.Secret{Name: name, Value: value}
	for _, host := range hosts {
		s.Hosts = append(s.Hosts, expect.Must(policy.ParsePattern(host)))
	}
	return s
}

type textArgs struct {
	Text string `json:"text" is:"positional" help:"what to say"`
}

// mail is a namespace whose "send" counts its calls, and whose "hold" lasts until it is stopped.
type mail struct {
	Namespace
	sent, holding, closed atomic.Int32
}

func newMail() *mail {
	m := &mail{}
	photo := Define("photo", "Take one", func(_ context.Context, _ *Call, a textArgs) (Result, error) { return Result{File: []byte(a.Text)}, nil })
	photo.Saves = "photo.png"
	m.Namespace = Namespace{Name: "mail", Summary: "Post", Close: func() { m.closed.Add(1 + m.holding.Load()) }, Actions: []Action{
		photo,
		Define("send", "Send it", func(_ context.Context, _ *Call, a textArgs) (Result, error) {
			m.sent.Add(1)
			return Result{Text: a.Text + "\n"}, nil
		}),
		Define("hold", "Wait", func(ctx context.Context, _ *Call, _ struct{}) (Result, error) {
			m.holding.Add(1)
			defer m.holding.Add(-1)
			<-ctx.Done()
			return Result{}, ctx.Err()
		}),
		Define("leak", "Fail", func(_ context.Context, call *Call, a textArgs) (Result, error) {
			s, err := call.Secret(a.Text)
			return Result{Text: s.Value, Notes: s.Value}, errors.Join(err, errors.New("\x1b[2Jsaw "+s.Value))
		}),
	}}
	return m
}

func TestANarrowedGrantShowsAndRunsOnlyItsActions(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{&m.Namespace, spec.ToolRules{Only: []string{"ph*", "hold"}, Ask: []string{"hold"}}})
	r.call("--help", 0, "  mail    Post\n  secret  ")
	r.call("mail", 0, "Actions:\n  photo  Take one\n  hold   Wait (asks first)\n\n")
	r.call("mail photo --help", 0, "Usage: tools mail photo [TEXT]\n\nFlags:\n  --text TEXT  what to say\n  --out PATH")
	r.call("help mail photo --json", 0, `"params":[{"name":"text","help":"what to say","kind":"text","positional":true}]`)
	r.call("mail send hello", ExitRefused, `mail "send" is not granted`)
	r.call("mail send --help", ExitRefused, `mail "send" is not granted`)
	r.call("maul send", ExitUnknown, "did you mean mail?")
	r.call("mail photos", ExitUnknown, "did you mean photo?")
	r.call("mail photo --big", ExitUsage, "see `tools mail photo --help`")
	expect.Equal(t, m.sent.Load(), 0)
	expect.Equal(t, r.verdicts(), "refused refused refused refused refused")
	expect.Equal(t, r.events()[0].String(), `mail send hello`)
}

func TestNamespacesWithOneNameKeepTheirOwnRules(t *testing.T) {
	fill := Define("fill", "Type it", func(context.Context, *Call, struct{}) (Result, error) { return Result{Text: "filled"}, nil })
	r := newRig(t, Grant{&Namespace{Name: "secret", Actions: []Action{fill}}, spec.ToolRules{Only: []string{"fill"}, Calls: 1, Per: time.Hour}})
	r.call("secret", 0, "  fill     Type it\n  request  Ask the user")
	r.call("secret fill", 0, "filled")
	r.call("secret fill", ExitBusy, "limit of 1 in 1h")
	r.call("secret request PATH", ExitUsage, "cannot name a secret")
}

func TestOnlyAYesInTimeLetsACallRun(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{&m.Namespace, spec.ToolRules{Ask: []string{"*"}}})
	done := r.start(t.Context(), "mail", "send", "no")
	expect.OK(t, r.Answer(Answer{ID: r.question().ID, Reason: "too soon"}))
	r.want(<-done, ExitRefused, "the user rejected the call: too soon")

	ctx, hangUp := context.WithCancel(t.Context())
	done = r.start(ctx, "mail", "send", "gone")
	id := r.question().ID
	hangUp()
	r.want(<-done, ExitRefused, "nothing was done")
	expect.Error(t, r.Answer(Answer{ID: id, Approve: true}), "no call "+id+" is waiting")

	done = r.start(t.Context(), "mail", "send", "yes")
	id = r.question().ID
	expect.Equal(t, m.sent.Load(), 0)
	expect.OK(t, r.Answer(Answer{ID: id, Approve: true}))
	r.want(<-done, 0, "yes")
	expect.Error(t, r.Answer(Answer{ID: id, Approve: true}), "is waiting")

	r.Grant(Grant{&m.Namespace, spec.ToolRules{Ask: []string{"send"}, AskTimeout: time.Millisecond}})
	r.call("mail send late", ExitRefused, "did not answer within 1ms")
	expect.Equal(t, m.sent.Load(), 1)
	expect.Equal(t, r.verdicts(), "asked rejected asked withdrawn asked approved started ended asked expired")
}

func TestTheUserSeesEveryCharacter(t *testing.T) {
	action := Question{Summary: Summary{Tool: "mail", Action: "send", Args: encode(map[string]string{"to": "a\u202eb\x1b[2K\n\U000e0041é"})}}
	expect.Equal(t, action.Exact(), "tools mail send {\n  \"to\": \"a\\u202eb\\u001b[2K\\n\\udb40\\udc41é\"\n}\n")
	command := Question{Summary: Summary{Tool: "deploy", Args: encode([]string{"a b", "", "c", "\u200b\r"})}, Input: []byte("one\n\xff")}
	expect.Equal(t, command.Exact(), `tools deploy "a b" "" c "\u200b\r"`+"\nwith this input:\n"+`  "one\n"`+"\n"+`  "\xff"`+"\n")

	// Go takes these for printable, and a terminal shows nothing or a blank.
	const unseen = "\ufe0f\U000e0100\u034f\u3164\u180b\u2800"
	for _, q := range []Question{
		{Summary: Summary{Args: encode(map[string]string{"to": unseen})}}, {Summary: Summary{Args: encode([]string{unseen})}}, {Input: []byte(unseen)},
	} {
		expect.Contains(t, q.Exact(), `"\ufe0f\udb40\udd00\u034f\u3164\u180b\u2800"`)
	}
	wide := Question{Summary: Summary{Args: encode(map[string][][]int{"a": {make([]int, 100_000)}})}}
	expect.Equal(t, wide.Exact(), "tools "+string(wide.Args)+"\n")
}

func TestLimitsOfTimeSizeAndNumber(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{&m.Namespace, spec.ToolRules{Timeout: time.Millisecond, MaxOutput: 4}})
	r.call("mail hold", ExitTimeout, "mail hold was stopped after 1ms")
	r.call("mail send abc", 0, "abc\n")
	r.call("mail send abcde", ExitCut, "abcderror: the call was carried out, but its output is cut at 4 B")
	r.call("mail photo "+strings.Repeat("x", MaxFile+1), ExitCut, "a file of over 32 MiB is left out")
	if e := r.events()[6]; len(e.Args) > 2*maxLogged || len(e.Digest) != 64 {
		t.Errorf("logged %d bytes, with the digest %q", len(e.Args), e.Digest)
	}

	r.Grant(Grant{Namespace: &m.Namespace})
	ctx, hangUp := context.WithCancel(t.Context())
	for range maxCalls {
		r.start(ctx, "mail", "hold")
	}
	eventually(t, func() bool { return m.holding.Load() == maxCalls })
	r.call("mail send", ExitBusy, "32 calls are under way")
	r.call("async list --json", 0, "[]")
	hangUp()
	eventually(t, func() bool { return (<-r.start(t.Context(), "mail", "send")).Exit == 0 })
}

func TestAWindowNeverHoldsMoreThanItsLimit(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Unix(0, 0)
	var w rateWindow
	var taken []time.Time
	for range 2000 {
		now = now.Add(time.Duration(random.IntN(20)) * time.Second)
		free := now
		if len(taken) >= 3 {
			free = taken[len(taken)-3].Add(time.Minute)
		}
		wait := w.take(now, 3, time.Minute)
		if expect.Equal(t, wait, max(0, free.Sub(now))); wait == 0 {
			taken = append(taken, now)
		}
	}
}

func TestRefusalsCannotFloodTheLog(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{Namespace: &m.Namespace})
	for range 10 * maxRefusals {
		r.call("nothing", ExitUnknown, "")
	}
	r.call("mail send", 0, "")
	events, counted := r.events(), 0
	for _, e := range events {
		counted += 1 + e.Skipped
	}
	if expect.Equal(t, counted, 10*maxRefusals+2); len(events) > 5*maxRefusals {
		t.Errorf("logged %d events", len(events))
	}
}

func TestALongArgumentHidesNoOtherInTheLog(t *testing.T) {
	send := Define("send", "", func(context.Context, *Call, textArgs) (Result, error) { return Result{}, nil })
	send.Open = true
	r := newRig(t, Grant{Namespace: &Namespace{Name: "t", Actions: []Action{send}}})
	long := strings.Repeat("x", 4*maxLogged)
	many := map[string]string{"text": "/refunds"}
	for i := range maxLogged {
		many[fmt.Sprint(i)] = ""
	}
	for _, args := range []map[string]string{{"body": long, "text": "/refunds"}, {"a" + long: "", "text": "/refunds"}, many} {
		r.want(r.Run(t.Context(), Request{Words: []string{"t", "send", "-"}, Input: func() ([]byte, error) { return encode(args), nil }}), 0, "")
	}
	r.declare(spec.Tool{Command: []string{"true"}}).call("t "+long+" /refunds", 0, "")
	cut := slices.DeleteFunc(r.events(), func(e Event) bool { return e.Digest == "" })
	expect.Equal(t, len(cut), 4)
	for _, e := range cut {
		if !strings.Contains(e.String(), "/refunds") || len(e.Args) > 2*maxLogged {
			t.Errorf("logged %d bytes: %.200s", len(e.Args), e)
		}
	}
}

func TestACallThatWaitedForItsInputDoesNotKeepOldRules(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{Namespace: &m.Namespace})
	narrow := func() ([]byte, error) {
		r.Grant(Grant{&m.Namespace, spec.ToolRules{Only: []string{"photo"}}})
		return nil, nil
	}
	r.want(r.Run(t.Context(), Request{Words: []string{"mail", "send", "-"}, Input: narrow}), ExitBusy, "has just changed mail")
	expect.Equal(t, m.sent.Load(), 0)
}

func TestARefusalDoesNotConfirmAGuess(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{Namespace: &m.Namespace})
	r.SetSecrets(nil, []spec.Secret{secret("PIN", "4711")})
	r.call("4710,4711", ExitUnknown, `"4710,4711"`)
	r.call("mail send --4711", ExitUsage, `"--4711"`)
	r.call("async wait 4711", ExitUnknown, `"4711"`)
	r.call("secret request KEY --host 4711/", ExitUsage, "4711/")

	// What a server says is no guess.
	tool := spec.Tool{MCP: true, Command: shell("echo bad key $PIN >&2"), Rules: spec.ToolRules{Secrets: []string{"PIN"}}}
	r.declare(tool, secret("PIN", "4711")).call("t --help", ExitBroken, "bad key ****\n")
}

func TestACallThatCannotBeLoggedIsNotMade(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{Namespace: &m.Namespace})
	full := expect.Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))
	defer full.Close()
	r.Log = full
	r.call("mail send", ExitBroken, "cannot log the call")
	expect.Equal(t, m.sent.Load(), 0)
}

func TestSecretsAreMaskedEverywhere(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{&m.Namespace, spec.ToolRules{Secrets: []string{"MINE"}}})
	r.SetSecrets([]spec.Secret{secret("SHARED", "shared-value")}, []spec.Secret{secret("MINE", "my-value"), secret("OTHERS", "their-value")})
	expect.Equal(t, r.call("mail leak MINE", ExitFailed, ""), "****************\nerror: saw ********\n")
	r.call("mail leak SHARED", ExitFailed, "saw ************\n")
	r.call("mail leak OTHERS", ExitRefused, "tools secret request OTHERS")
	expect.Equal(t, r.events()[1].Reason, "saw ********")

	// One that was taken away may still be good, and none is left half in view by a cut.
	r.SetSecrets(nil, nil)
	expect.Equal(t, (<-r.start(t.Context(), "mail", "photo", "<their-value>")).Files, []File{{"photo.png", []byte("<***********>")}})
	r.Grant(Grant{&m.Namespace, spec.ToolRules{MaxOutput: 8}})
	r.call("mail send ..their-value", ExitCut, "..******error")
}

func TestANamespaceIsClosedOnceAfterItsCalls(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{Namespace: &m.Namespace})
	done := r.start(t.Context(), "mail", "hold")
	eventually(t, func() bool { return m.holding.Load() == 1 })
	r.Grant(Grant{&m.Namespace, spec.ToolRules{Calls: 5}})
	r.call("mail send", 0, "")
	expect.Equal(t, m.holding.Load(), 1)
	r.Grant()
	r.want(<-done, ExitBroken, "taken it away")
	r.call("mail send", ExitUnknown, "")
	r.Close()
	expect.Equal(t, m.closed.Load(), 1)
}

func TestAsyncResultsOutliveTheBroker(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{&m.Namespace, spec.ToolRules{Ask: []string{"send"}}})
	var busy atomic.Int32
	r.Busy = func(change int) { busy.Add(int32(change)) }
	photo, asked, cancelled, held := r.async("mail photo pixels --out a.png"), r.async("mail send hi"), r.async("mail hold"), r.async("mail hold")
	expect.Equal(t, r.question().ID, asked)
	r.call("async list", 0, "waiting  mail send")
	r.call("async wait --timeout 1ms "+asked, ExitBusy, "has not ended yet")
	expect.OK(t, r.Answer(Answer{ID: asked, Approve: true}))
	r.call("async wait "+asked, 0, "hi\n")
	r.call("async cancel "+cancelled, 0, "")
	r.call("async wait "+photo, 0, "saved a.png")
	r.call("async wait nothing", ExitUnknown, "has no call")
	eventually(t, func() bool { return busy.Load() == 1 })

	// What is on the disk now is what a kill would leave.
	killed := newRig(t)
	expect.OK(t, os.CopyFS(killed.Dir, os.DirFS(r.Dir)))
	killed.call("async wait "+held, ExitBroken, "the sandbox ended during the call")

	r.Close()
	next := newRig(t)
	expect.OK(t, os.CopyFS(next.Dir, os.DirFS(r.Dir)))
	next.call("async wait "+held, ExitBroken, "stopped or suspended")
	next.call("async wait "+cancelled, ExitBroken, "the call was cancelled")
	expect.Equal(t, (<-next.start(t.Context(), "async", "wait", photo)).Files, []File{{"a.png", []byte("pixels")}})
	expect.Equal(t, m.sent.Load(), 1)
}

func TestOnlyTheOldestEndedResultsAreDropped(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{Namespace: &m.Namespace})
	held, first := r.async("mail hold"), r.async("mail send first")
	r.call("async wait "+first, 0, "first")
	for i := range maxJobs {
		r.call("async wait "+r.async(fmt.Sprint("mail send ", i)), 0, fmt.Sprintln(i))
	}
	r.call("async wait "+first, ExitUnknown, "")
	r.call("async wait --timeout 1ms "+held, ExitBusy, "")
	expect.Equal(t, len(expect.Must(os.ReadDir(r.Dir))), maxJobs+1)
}

func TestASecretIsRequestedThroughTheQueue(t *testing.T) {
	r := newRig(t)
	r.call("secret request KEY --host 10.0.0.1", ExitUsage, "not to an address")
	done := r.start(t.Context(), "secret", "request", "KEY", "--host", "API.test", "--reason", "to push")
	q := r.question()
	expect.Equal(t, *q.Secret, SecretRequest{"KEY", []string{"api.test"}, "to push"})
	r.SetSecrets([]spec.Secret{secret("KEY", "the-value", "api.test")}, nil)
	expect.OK(t, r.Answer(Answer{ID: q.ID, Approve: true}))
	r.want(<-done, 0, "KEY is set for api.test.\nSend sandbox-KEY-placeholder in a header")
	r.call("secret request KEY", 0, "KEY is set")
}

func TestNoBytesFromAGuestUpsetTheBroker(t *testing.T) {
	m := newMail()
	r := newRig(t, Grant{&m.Namespace, spec.ToolRules{Only: []string{"photo"}, Calls: 1 << 20}})
	random := rand.New(rand.NewPCG(5, 6))
	words := []string{"mail", "mail", "photo", "photo", "send", "help", "async", "list", "--json", "--help", "-", "--", "", " ", "--text", "--text=", "--out", "null", "\xff", "{"}
	var callers sync.WaitGroup
	for i := range 2000 {
		var line []byte
		for range random.IntN(6) {
			line = append(append(line, words[random.IntN(len(words))]...), 0)
		}
		sent := frame(1, line)
		if sent = append(sent, frame(2, []byte(words[random.IntN(len(words))]))...); i%4 == 0 {
			sent[random.IntN(len(sent))] = byte(random.Uint32())
		}
		callers.Go(func() { r.answer(t.Context(), bytes.NewReader(sent), func([]byte) {}) })
	}
	callers.Wait()
	expect.Equal(t, m.sent.Load(), 0)
	expect.Contains(t, r.verdicts(), "started")
}

func frame(kind byte, payload []byte) []byte {
	return append([]byte{kind, 0, 0, 0, byte(len(payload))}, payload...)
}
