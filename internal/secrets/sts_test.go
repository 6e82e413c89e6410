package secrets

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/spec"
)

const testARN = "arn:aws:iam::123456789012:role/agent"

// newIssuer also returns how to put its clock forward.
func newIssuer(t *testing.T, role spec.Role) (*Issuer, func(time.Duration)) {
	i, err := NewIssuer(t.Context(), role, "sandbox my/project")
	expect.OK(t, err)
	var ahead atomic.Int64
	start := time.Now()
	i.now = func() time.Time { return start.Add(time.Duration(ahead.Load())) }
	return i, func(d time.Duration) { ahead.Add(int64(d)) }
}

func ask(i *Issuer) (keys containerKeys, reply *httptest.ResponseRecorder) {
	reply = httptest.NewRecorder()
	i.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	_ = json.Unmarshal(reply.Body.Bytes(), &keys)
	return keys, reply
}

func TestKeysOnMinIO(t *testing.T) {
	memorytest.Need(t, "aws")
	remote := memorytest.MinIO(t)
	t.Setenv("AWS_ENDPOINT_URL", remote.Endpoint)
	issuer, advance := newIssuer(t, spec.Role{ARN: testARN, S3Prefix: remote.URL})
	expect.OK(t, issuer.Prime(t.Context()))
	server := httptest.NewServer(issuer)
	defer server.Close()

	home := expect.Files{"note": "hello"}.Write(t, t.TempDir())
	aws := func(want string, args ...string) {
		t.Helper()
		cmd := exec.Command("aws", args...)
		cmd.Dir, cmd.Env = home, append(issuer.Env(), "HOME="+home, "PATH="+os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true",
			"AWS_ENDPOINT_URL="+remote.Endpoint, "AWS_CONTAINER_CREDENTIALS_FULL_URI="+server.URL)
		out, err := cmd.CombinedOutput()
		if expect.Contains(t, string(out), want); (err != nil) != (want == "AccessDenied") {
			t.Fatalf("aws %v: %v\n%s", args, err, out)
		}
	}
	aws("upload", "s3", "cp", "note", remote.URL+"/deep/note")
	aws("deep/", "s3", "ls", remote.URL+"/")
	aws("AccessDenied", "s3", "cp", "note", remote.URL+"-sibling/note")
	aws("AccessDenied", "s3", "ls", remote.URL)
	aws("AccessDenied", "s3", "ls", memorytest.Bucket)

	first, _ := ask(issuer)
	if left := time.Until(first.Expiration); left > 15*time.Minute || left < 10*time.Minute {
		t.Errorf("the keys last %v", left)
	}
	advance(renewAfter)
	aws("hello", "s3", "cp", remote.URL+"/deep/note", "-")
	if second, _ := ask(issuer); second.AccessKeyID == first.AccessKeyID {
		t.Error("the keys were not renewed")
	}

	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	issuer, _ = newIssuer(t, spec.Role{ARN: testARN})
	err := issuer.Prime(t.Context())
	expect.Error(t, err, "cannot assume "+testARN)
	expect.Contains(t, hint.Of(err), "check the")
}

// fakeSTS counts its calls, and numbers its keys by them.
type fakeSTS struct {
	calls   atomic.Int32
	refuses atomic.Bool
	stall   sync.RWMutex
}

func newFakeSTS(t *testing.T) *fakeSTS {
	f := &fakeSTS{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := f.calls.Add(1)
		f.stall.RLock()
		defer f.stall.RUnlock()
		if name := r.FormValue("RoleSessionName"); name != "sandbox-my-project" {
			t.Errorf("the session is %q", name)
		}
		if f.refuses.Load() {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>user/host may not\n%s</Message></Error></ErrorResponse>",
				r.Header.Get("Authorization"))
			return
		}
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>key%d</AccessKeyId>
			<Expiration>2030-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`, n)
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
	return f
}

func TestAGuestCannotFloodSTS(t *testing.T) {
	sts := newFakeSTS(t)
	issuer, advance := newIssuer(t, spec.Role{ARN: testARN})
	flood := func(wantKey string, wantCalls int32) {
		t.Helper()
		var guests sync.WaitGroup
		for range 50 {
			guests.Go(func() {
				if keys, reply := ask(issuer); keys.AccessKeyID != wantKey || strings.Contains(reply.Body.String(), "user/host") {
					t.Errorf("got %s, want the key %q", reply.Body, wantKey)
				}
			})
		}
		guests.Wait()
		expect.Equal(t, sts.calls.Load(), wantCalls)
	}
	flood("key1", 1)
	advance(renewAfter - time.Second)
	flood("key1", 1)
	advance(time.Second)
	flood("key2", 2)

	sts.refuses.Store(true)
	advance(renewAfter)
	flood("key2", 3)
	flood("key2", 3)
	advance(lifetime)
	flood("", 4)
	flood("", 4)
	expect.Equal(t, issuer.Prime(t.Context()).Error(), "cannot assume "+testARN+": AccessDenied: user/host may not")

	sts.refuses.Store(false)
	advance(minCallInterval)
	flood("key5", 5)

	sts.stall.Lock()
	defer sts.stall.Unlock()
	advance(renewAfter)
	flood("key5", 6)
}

func TestWhatACredentialProcessPrintedIsInNoError(t *testing.T) {
	newFakeSTS(t)
	dir := expect.Files{"config": "[default]\ncredential_process = echo hush\n"}.Write(t, t.TempDir())
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	issuer, _ := newIssuer(t, spec.Role{ARN: testARN})
	expect.Equal(t, issuer.Prime(t.Context()).Error(), "cannot assume "+testARN+": this host has no usable AWS credentials")
}
