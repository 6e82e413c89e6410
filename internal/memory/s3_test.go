package memory_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/objstore"
)

func TestLostReplyToAWriteIsSuccess(t *testing.T) {
	t.Parallel()
	var answered sync.Map
	r := memorytest.FakeS3(t, func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
		if _, repeat := answered.LoadOrStore(req.URL.Path+req.Header.Get("Content-Md5"), true); req.Method == http.MethodPut && !repeat {
			s3.ServeHTTP(httptest.NewRecorder(), req)
			panic(http.ErrAbortHandler)
		}
		s3.ServeHTTP(w, req)
	})
	v := start(t, r, nil)
	for _, content := range []string{"first", "second"} {
		if got := v.write("a.md", content).push(); got.Sent == 0 || len(got.Changes) > 0 {
			t.Fatalf("%+v", got)
		}
	}
	clone(t, r).holds("a.md", "second")
	if bundles := list(t, r, "bundles/"); len(bundles) != 2 {
		t.Fatal(bundles)
	}
}

func TestReaderWhoseBundlesAreCompactedAwayLooksAgain(t *testing.T) {
	t.Parallel()
	var writer replica
	var overtaken atomic.Bool
	r := memorytest.FakeS3(t, func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
		if req.Method == http.MethodGet && path.Ext(req.URL.Path) == ".bundle" && !overtaken.Swap(true) {
			for i := range 2 { // the second sweeps what the first replaced
				if _, err := writer.write("a.md", fmt.Sprint(i)).Push(req.Context(), memory.SyncOptions{Repair: true}); err != nil {
					t.Error(err)
				}
			}
		}
		s3.ServeHTTP(w, req)
	})
	writer = start(t, r, nil)
	writer.push()
	clone(t, r).holds("a.md", "1")
}

func refuse(status int, code string) memorytest.Interceptor {
	return func(w http.ResponseWriter, req *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, req.Body)
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-2")
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
}

// checkThenWrite checks the condition in header, and writes only after another
// request for that key has passed the same check, or a while has gone by.
func checkThenWrite(header string) memorytest.Interceptor {
	var meetings sync.Map
	return func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
		if want := req.Header.Get(header); want != "" {
			now := httptest.NewRecorder()
			s3.ServeHTTP(now, httptest.NewRequest(http.MethodGet, req.URL.Path, nil))
			if want == now.Header().Get("ETag") || want == "*" && now.Code == http.StatusNotFound {
				atKey, _ := meetings.LoadOrStore(req.URL.Path, make(chan struct{}))
				meeting := atKey.(chan struct{})
				select {
				case meeting <- struct{}{}:
				case <-meeting:
				case <-time.After(time.Second):
				}
				req.Header.Del(header)
			}
		}
		s3.ServeHTTP(w, req)
	}
}

// picky is a server that refuses some requests, and counts them.
func picky(t *testing.T, refuses func(*http.Request) bool, refusal memorytest.Interceptor) (memorytest.Remote, *atomic.Int32) {
	t.Parallel()
	var refused atomic.Int32
	return memorytest.FakeS3(t, func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
		if refuses(req) {
			refused.Add(1)
			refusal(w, req, s3)
		} else {
			s3.ServeHTTP(w, req)
		}
	}), &refused
}

func TestAServersDemandsAreLearnedOnce(t *testing.T) {
	denied := refuse(http.StatusForbidden, "AccessDenied")
	lacks := func(header, value string) func(*http.Request) bool {
		return func(req *http.Request) bool { return req.Method == http.MethodPut && req.Header.Get(header) != value }
	}
	for name, c := range map[string]struct {
		refuses func(*http.Request) bool
		refusal memorytest.Interceptor
	}{
		"bare ETag": {func(req *http.Request) bool { return strings.Contains(req.Header.Get("If-Match"), `"`) }, refuse(http.StatusPreconditionFailed, "PreconditionFailed")},
		"region":    {func(req *http.Request) bool { return !strings.Contains(req.Header.Get("Authorization"), "/eu-west-2/") }, refuse(http.StatusMovedPermanently, "PermanentRedirect")},
		"SSE":       {lacks("X-Amz-Server-Side-Encryption", "AES256"), denied},
		"KMS":       {lacks("X-Amz-Server-Side-Encryption", "aws:kms"), denied},
	} {
		t.Run(name, func(t *testing.T) {
			r, refused := picky(t, c.refuses, c.refusal)
			v := start(t, r, nil)
			v.push()
			clone(t, r).write("b.md", "b").push()
			if refused.Swap(0) == 0 {
				t.Fatal("nothing was refused")
			}
			v.write("a.md", "a").push()
			expect.Equal(t, refused.Load(), 0)
			clone(t, r).holds("a.md", "a", "b.md", "b")
			expect.Equal(t, len(list(t, r, "")), 4) // the manifest, and a bundle for each push
		})
	}
}

func TestAKMSKeyIsNamedOnceAndLearnedByClones(t *testing.T) {
	r, _ := picky(t, func(req *http.Request) bool {
		return req.Method == http.MethodPut && req.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id") != "the-key"
	}, refuse(http.StatusForbidden, "AccessDenied"))
	v := start(t, r, nil)
	_, err := v.Push(t.Context(), memory.SyncOptions{})
	expect.Contains(t, hint.Of(err), "--kms-key")
	_, err = v.Push(t.Context(), memory.SyncOptions{Protection: memory.Protection{SSE: objstore.SSE{Method: objstore.SSEKMS, KMSKey: "the-key"}}})
	expect.OK(t, err)
	v.write("a.md", "a").push()
	clone(t, r).write("b.md", "b").push()
}

func TestAStoreThatTurnsBadGetsFewRetriesAndNoLitter(t *testing.T) {
	var bad atomic.Bool
	r, refused := picky(t, func(req *http.Request) bool { return bad.Load() && strings.Contains(req.Header.Get("If-Match"), `"`) },
		refuse(http.StatusPreconditionFailed, "PreconditionFailed"))
	v := start(t, r, nil)
	v.push()
	bad.Store(true)
	var shown atomic.Int32
	_, err := v.write("a.md", "a").Push(t.Context(), memory.SyncOptions{Retrying: func(error) { shown.Add(1) }})
	fails(t, err, "refuses to replace manifest.json")
	expect.Equal(t, []int32{refused.Load(), shown.Load()}, []int32{5, 4})
	expect.Equal(t, len(list(t, r, "bundles/")), 1)
	v.push() // which finds that it wants the ETag bare now
	clone(t, r).holds("a.md", "a")
}

func TestTheNextPushSweepsTheBundleOfOneThatFailed(t *testing.T) {
	var failing atomic.Bool
	r, _ := picky(t, func(req *http.Request) bool { return failing.Load() && req.Header.Get("If-Match") != "" }, refuse(http.StatusServiceUnavailable, "SlowDown"))
	v := start(t, r, nil)
	v.push()
	failing.Store(true)
	var shown atomic.Int32
	_, err := v.write("a.md", "a").Push(t.Context(), memory.SyncOptions{Retrying: func(error) { shown.Add(1) }})
	expect.Is(t, err, objstore.ErrUnreachable)
	expect.Equal(t, shown.Load(), 2)
	expect.Equal(t, len(list(t, r, "bundles/")), 2) // its write could still land
	failing.Store(false)
	v.push()
	expect.Equal(t, len(list(t, r, "bundles/")), 2)
	clone(t, r).holds("a.md", "a")
}

func TestBadStoresAreNamed(t *testing.T) {
	t.Parallel()
	onPut := func(suffix string, meddle memorytest.Interceptor) memorytest.Interceptor {
		return func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
			if req.Method == http.MethodPut && strings.HasSuffix(req.URL.Path, suffix) {
				meddle(w, req, s3)
			} else {
				s3.ServeHTTP(w, req)
			}
		}
	}
	ignore := func(header string) memorytest.Interceptor {
		return func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
			req.Header.Del(header)
			s3.ServeHTTP(w, req)
		}
	}
	swallow := func(http.ResponseWriter, *http.Request, http.Handler) {}
	for _, c := range []struct {
		cause  string
		meddle memorytest.Interceptor
	}{
		{"ignores conditional writes", ignore("If-Match")},
		{"ignores conditional writes", ignore("If-None-Match")},
		{"has no conditional writes", onPut("", refuse(http.StatusNotImplemented, "NotImplemented"))},
		{"has no atomic conditional writes", onPut("", checkThenWrite("If-Match"))},
		{"has no atomic conditional writes", onPut("", checkThenWrite("If-None-Match"))},
		{"refuses correct conditional writes", func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
			if req.Header.Get("If-Match") != "" {
				req.Header.Set("If-Match", `"another"`)
			}
			s3.ServeHTTP(w, req)
		}},
		{"is in another region than eu-west-2", refuse(http.StatusMovedPermanently, "PermanentRedirect")},
		{"have expired", refuse(http.StatusBadRequest, "ExpiredToken")},
		{"is denied (s3:PutObject)", onPut("", refuse(http.StatusForbidden, "AccessDenied"))},
		{".bundle but does not hold it", onPut(".bundle", swallow)},
		{"manifest.json but does not hold it", onPut("manifest.json", swallow)},
	} {
		r := memorytest.FakeS3(t, c.meddle)
		_, err := start(t, r, nil).Push(t.Context(), memory.SyncOptions{})
		fails(t, err, c.cause)
		if _, _, err := storeOf(t, r).Read(t.Context(), "manifest.json"); err == nil {
			t.Errorf("%s: the push left a manifest", c.cause)
		}
	}
}

func TestOfflineThePushWaits(t *testing.T) {
	t.Parallel()
	var offline atomic.Bool
	r := memorytest.FakeS3(t, func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
		if offline.Load() {
			panic(http.ErrAbortHandler)
		}
		s3.ServeHTTP(w, req)
	})
	v := start(t, r, nil)
	v.push()
	offline.Store(true)
	if _, err := v.write("a.md", "learned").Push(t.Context(), memory.SyncOptions{}); !errors.Is(err, objstore.ErrUnreachable) {
		t.Fatal(err)
	}
	if status, err := v.Status(t.Context()); err != nil || status.Unpushed != 1 || len(status.Changes) > 0 {
		t.Fatalf("%+v, %v", status, err)
	}
	offline.Store(false)
	v.push()
	clone(t, r).holds("a.md", "learned")
}

func TestAFirstPushToMinIORepeatsNothing(t *testing.T) {
	t.Parallel()
	v := start(t, memorytest.MinIO(t), nil)
	for range 5 {
		options := memory.SyncOptions{URL: memorytest.MinIO(t).URL, Retrying: func(cause error) { t.Error(cause) }}
		expect.Must(v.Push(t.Context(), options))
	}
}
