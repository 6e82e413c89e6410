package memory_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/memory/store"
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

func TestBadStoresAreNamed(t *testing.T) {
	t.Parallel()
	refuse := func(status int, code string) memorytest.Meddler {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-2")
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		}
	}
	onPut := func(suffix string, meddle memorytest.Meddler) memorytest.Meddler {
		return func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
			if req.Method == http.MethodPut && strings.HasSuffix(req.URL.Path, suffix) {
				meddle(w, req, s3)
			} else {
				s3.ServeHTTP(w, req)
			}
		}
	}
	ignore := func(header string) memorytest.Meddler {
		return func(w http.ResponseWriter, req *http.Request, s3 http.Handler) {
			req.Header.Del(header)
			s3.ServeHTTP(w, req)
		}
	}
	swallow := func(http.ResponseWriter, *http.Request, http.Handler) {}
	for _, c := range []struct {
		cause  string
		meddle memorytest.Meddler
	}{
		{"ignores conditional writes", ignore("If-Match")},
		{"ignores conditional writes", ignore("If-None-Match")},
		{"has no conditional writes", onPut("", refuse(http.StatusNotImplemented, "NotImplemented"))},
		{"is in eu-west-2, not us-east-1", refuse(http.StatusMovedPermanently, "PermanentRedirect")},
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
	if _, err := v.write("a.md", "learned").Push(t.Context(), memory.SyncOptions{}); !errors.Is(err, store.ErrUnreachable) {
		t.Fatal(err)
	}
	if status, err := v.Status(t.Context()); err != nil || status.Unpushed != 1 || len(status.Changes) > 0 {
		t.Fatalf("%+v, %v", status, err)
	}
	offline.Store(false)
	v.push()
	clone(t, r).holds("a.md", "learned")
}
