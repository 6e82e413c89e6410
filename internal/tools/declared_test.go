package tools

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

func shell(script string) []string { return []string{"sh", "-c", script, "sh"} }

func TestACommandGetsItsWordsAndACleanEnvironment(t *testing.T) {
	t.Setenv("OF_THE_USER", "private")
	r := newRig(t).declare(spec.Tool{
		Command: shell(`printf '[%s]' "$@"; echo " $OF_THE_USER|$SANDBOX_NAME|$KEY|$LOGIN|${#LOGIN}"; echo oops >&2; exit 3`),
		Env:     map[string]string{"LOGIN": "me:${KEY}"}, Rules: spec.ToolRules{Secrets: []string{"KEY"}},
	}, secret("KEY", "the-key"))
	reply := <-r.start(t.Context(), "t", "a b", "$(id)", "${SANDBOX_PROJECT}", "", "--help")
	expect.Equal(t, reply, Reply{Stdout: []byte("[a b][$(id)][${SANDBOX_PROJECT}][][--help] |box|*******|me:*******|10\n"), Stderr: []byte("oops\n"), Exit: 3})
	r.call("t --help", 0, "Usage: tools t [ARGS...]")
	r.call("t -- --help", 3, "[--help]")

	r.declare(spec.Tool{Command: []string{"true"}, Rules: spec.ToolRules{Secrets: []string{"KEY"}, Ask: []string{"*"}}})
	r.call("t", ExitRefused, "tools secret request KEY")
	r.call("t --help", 0, "Each call waits for the user's approval.")
	r.declare(spec.Tool{Command: shell("kill -9 $$")}).call("t", 128+9, "")
	r.declare(spec.Tool{Command: shell("yes | head -c 1000000"), Rules: spec.ToolRules{MaxOutput: 4}}).call("t", ExitCut, "y\ny\nerror")
}

func TestNoProgramIsFoundInTheProject(t *testing.T) {
	r := newRig(t)
	elsewhere, planted := t.TempDir(), filepath.Join(r.declared.Project, "planted")
	expect.OK(t, os.WriteFile(planted, []byte("#!/bin/sh\n"), 0o755))
	expect.OK(t, os.Symlink(planted, filepath.Join(elsewhere, "linked")))
	t.Setenv("PATH", r.declared.Project+":.:"+elsewhere+":"+os.Getenv("PATH"))
	for _, name := range []string{"planted", "linked"} {
		r.declare(spec.Tool{Command: []string{name}, Dir: r.declared.Project}).call("t", ExitBroken, "the host has no program "+name)
	}
	r.declare(spec.Tool{Command: shell("planted"), Dir: r.declared.Project}).call("t", 127, "not found")
}

func TestACommandIsNarrowedByItsFirstWord(t *testing.T) {
	r := newRig(t).declare(spec.Tool{Command: []string{"echo"}, Rules: spec.ToolRules{Only: []string{"status", "log*"}}})
	r.call("t status x", 0, "status x")
	r.call("t logs/a", 0, "logs/a")
	r.call("t push status", ExitRefused, `t "push" is not granted`)
	r.call("t", ExitRefused, "not granted")

	r.declare(spec.Tool{Command: []string{"echo"}, Rules: spec.ToolRules{Ask: []string{"push"}, AskTimeout: 1}})
	r.call("t status", 0, "status")
	r.call("t push", ExitRefused, "did not answer")
	r.call("t --quiet push", ExitRefused, "did not answer")
	r.declare(spec.Tool{Command: []string{"echo"}, Rules: spec.ToolRules{Ask: []string{"*"}, AskTimeout: 1}})
	for _, line := range []string{"t", "t a/b", "t -- --async"} {
		r.call(line, ExitRefused, "did not answer")
	}
}

func TestACommandReadsOnlyTheInputThatWasApproved(t *testing.T) {
	input := func() ([]byte, error) { return []byte("a letter"), nil }
	r := newRig(t).declare(spec.Tool{Command: []string{"cat"}})
	expect.Equal(t, r.want(r.Run(t.Context(), Request{Words: []string{"t"}, Input: input}), 0, ""), "")
	r.declare(spec.Tool{Command: []string{"cat"}, Stdin: true, Rules: spec.ToolRules{Ask: []string{"*"}}})
	id := strings.TrimSpace(string(r.Run(t.Context(), Request{Words: []string{"t", "--async"}, Input: input}).Stdout))
	expect.Equal(t, string(r.question().Input), "a letter")
	expect.OK(t, r.Answer(Answer{ID: id, Approve: true}))
	r.call("async wait "+id, 0, "a letter")
}

func isAlive(pid string) bool {
	stat, _ := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/stat")
	return len(stat) > 0 && !strings.Contains(string(stat), ") Z ")
}

func TestACommandThatIsStoppedTakesItsChildrenAlong(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t).declare(spec.Tool{Dir: dir, Command: shell("echo begun; (trap '' TERM; exec sleep 600) & echo $! >new; mv new pid; wait")})
	ctx, hangUp := context.WithCancel(t.Context())
	done := r.start(ctx, "t")
	var pid []byte
	eventually(t, func() bool { pid, _ = os.ReadFile(dir + "/pid"); return pid != nil })
	expect.Equal(t, isAlive(string(pid)), true)
	hangUp()
	r.want(<-done, ExitFailed, "begun")
	eventually(t, func() bool { return !isAlive(string(pid)) })
}

func TestACommandThatEndsLeavesNoChildAndLosesNoOutput(t *testing.T) {
	r := newRig(t).declare(spec.Tool{Command: shell("sleep 600 >/dev/null 2>&1 & echo $!")})
	pid := r.call("t", 0, "")
	eventually(t, func() bool { return !isAlive(pid) })

	// The child writes only once its parent is dead.
	r.declare(spec.Tool{Command: shell(`(while grep -q ') [^Z] ' /proc/$$/stat; do :; done; echo last words) &`)}).call("t", 0, "last words")
}

// hostOf returns the pattern that lets a secret go to a server on loopback.
func hostOf(url string) string { return "host.sandbox.internal" + url[strings.LastIndex(url, ":"):] }

func TestAnEndpointGetsItsSecretAndNoOtherDoes(t *testing.T) {
	var strays atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer other.Close()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch body, _ := io.ReadAll(req.Body); {
		case !strings.HasPrefix(req.URL.Path, "/v1"):
			strays.Add(1)
		case req.URL.Path == "/v1/moved":
			http.Redirect(w, req, other.URL, http.StatusTemporaryRedirect)
		case req.URL.Path == "/v1/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		case req.Header.Get("X-Key") != "the-key":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			_, _ = fmt.Fprintf(w, "%s %s %s <%s> %s", req.Method, req.RequestURI, req.Header.Get("X-Key"), req.Header.Get("Content-Type"), body)
		}
	}))
	defer api.Close()
	tool := spec.Tool{URL: api.URL + "/v1?team=a", Headers: map[string]string{"X-Key": "${KEY}"}, Rules: spec.ToolRules{Secrets: []string{"KEY"}, Only: []string{"get", "post"}}}
	r := newRig(t).declare(tool, secret("KEY", "the-key", hostOf(api.URL)))

	r.call("t get /items/a%2Fb?n=1 --query q=x&y", 0, "GET /v1/items/a%2Fb?n=1&q=x%26y&team=a ******* <> ")
	r.call(`t post --body {"a":"<b>"}`, 0, `POST /v1?team=a ******* <application/json> {"a":"<b>"}`)
	r.call("t post items --body a,b --type text/csv", 0, "POST /v1/items?team=a ******* <text/csv> a,b")
	r.call("t post --form a=1 --form b=&", 0, "<application/x-www-form-urlencoded> a=1&b=%26")
	r.call("t delete /items/1", ExitRefused, "not granted")
	r.call("t get moved", ExitFailed, "HTTP 307 Temporary Redirect\nLocation: "+other.URL)
	r.call("t get endless", ExitCut, "cut at 1.0 MiB")
	r.call("t get 100%2525", 0, "GET /v1/100%2525?")
	r.call("t get --query team=b", ExitUsage, `fixed "team"`)
	r.call("t get /"+strings.TrimPrefix(other.URL, "http:"), 0, "GET /v1/127.0.0.1")
	for _, path := range []string{"..", "a/../../admin", "%2e%2E/admin", "a%2f..%2f..", "%252e%252e/", `..\admin`, "..;/admin", other.URL, "%zz", "%" + strings.Repeat("25", 9), strings.Repeat("a", 8<<10+1)} {
		r.call("t get "+path, ExitUsage, "give a path such as")
	}

	r.declare(spec.Tool{URL: api.URL, Rules: spec.ToolRules{Ask: []string{"*"}, AskTimeout: 1}}).call("t post ..", ExitUsage, "cannot have .. in it")
	r.declare(tool, secret("KEY", "a-wrong-key", hostOf(api.URL))).call("t get", ExitFailed, "HTTP 401")
	r.declare(tool, secret("KEY", "the-key", hostOf(other.URL))).call("t get", ExitRefused, "KEY may not be sent to")
	expect.Equal(t, strays.Load(), 0)

	api.Close()
	if out := r.declare(spec.Tool{URL: api.URL + "/hook/private"}).call("t get", ExitBroken, "refused"); strings.Contains(out, "private") {
		t.Errorf("the guest learns the URL: %s", out)
	}
}

func TestASecretGoesOnlyToItsHostsAndNeverInTheClear(t *testing.T) {
	key := secret("KEY", "the-key", "api.test", "*.wide.test:8443")
	for url, want := range map[string]string{
		"https://API.test/v1": "", "https://a.wide.test:8443": "", "http://api.test:443": "in the clear",
		"https://api.test:8443": "may not be sent", "https://api.test.evil.test": "may not be sent", "https://localhost": "may not be sent",
	} {
		if err := CheckSecret(spec.Tool{URL: url}, key); want == "" {
			expect.OK(t, err)
		} else {
			expect.Error(t, err, want)
		}
	}
}
