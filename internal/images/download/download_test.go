package download_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/download"
)

var (
	content = expect.Noise(1, expect.Room+1000)
	sum     = fmt.Sprintf("%x", sha256.Sum256(content))
)

func serving(data []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

func failing(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func whole(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }

func endless(w http.ResponseWriter, _ *http.Request) {
	for err := error(nil); err == nil; {
		_, err = w.Write(content)
	}
}

// cut sends the next 100 bytes of a longer answer.
func cut(w http.ResponseWriter, r *http.Request) {
	var from int
	w.Header().Set("Content-Length", "1000")
	if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from); err == nil {
		w.WriteHeader(http.StatusPartialContent)
	}
	_, _ = w.Write(content[from : from+100])
}

// serve answers with each handler in turn, then stays with the last. It reports
// the ranges asked for.
func serve(t *testing.T, handlers ...http.HandlerFunc) (download.File, func() string) {
	var mu sync.Mutex
	var asked []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		handler := handlers[min(len(asked), len(handlers)-1)]
		asked = append(asked, strings.TrimPrefix(r.Header.Get("Range"), "bytes="))
		mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	file := download.File{URL: strings.Replace(server.URL, "//", "//me:hunter2@", 1), SHA256: sum, Size: int64(len(content))}
	return file, func() string {
		mu.Lock()
		defer mu.Unlock()
		return fmt.Sprintf("%q", asked)
	}
}

func ignore(int64) {}

func TestFetch(t *testing.T) {
	type answers = []http.HandlerFunc
	good, part := serving(content), sum+".part"
	for name, c := range map[string]struct {
		before     expect.Files
		answers    answers
		asked, err string
	}{
		"fresh":                 {nil, answers{good}, `[""]`, ""},
		"cached":                {expect.Files{sum: string(content)}, answers{good}, `[]`, ""},
		"cached but damaged":    {expect.Files{sum: "x"}, answers{good}, `[""]`, ""},
		"resumed":               {expect.Files{part: string(content[:7])}, answers{good}, `["7-"]`, ""},
		"resumed at the end":    {expect.Files{part: string(content)}, answers{good}, `["1049576-"]`, ""},
		"resumed from rubbish":  {expect.Files{part: "rubbish"}, answers{good}, `["7-" ""]`, ""},
		"a server of no ranges": {nil, answers{cut, whole}, `["" "100-"]`, ""},
		"cut twice":             {nil, answers{cut, cut, good}, `["" "100-" "200-"]`, ""},
		"busy":                  {nil, answers{failing(503), failing(429), good}, `["" "" ""]`, ""},
		"an endless answer":     {nil, answers{endless}, `[""]`, ""},
		"always cut":            {nil, answers{cut}, `["" "100-" "200-" "300-"]`, "the connection was cut"},
		"missing":               {nil, answers{failing(404)}, `[""]`, "404 Not Found"},
		"wrong hash":            {nil, answers{serving(content[1:])}, `[""]`, "its SHA-256 is wrong"},
	} {
		t.Run(name, func(t *testing.T) {
			client := download.Client{Dir: c.before.Write(t, t.TempDir())}
			file, asked := serve(t, c.answers...)
			var progress int64
			path, err := client.Fetch(t.Context(), file, func(n int64) { progress += n })
			expect.Error(t, err, c.err)
			expect.Equal(t, asked(), c.asked)
			if err != nil {
				expect.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
				expect.Contains(t, hint.Of(err), "repeat the command")
				expect.Equal(t, expect.Tree(t, client.Dir), expect.Files{part: string(content[:progress])})
				return
			}
			expect.Equal(t, expect.Must(download.Hash(path)), sum)
			expect.Equal(t, progress, file.Size)
			expect.Equal(t, len(expect.Must(os.ReadDir(client.Dir))), 1)
		})
	}
}

func TestAFullDiskIsNotBlamedOnTheNetworkAndTheNextCallResumes(t *testing.T) {
	client := download.Client{Dir: t.TempDir()}
	file, asked := serve(t, serving(content))
	fetch := func() error {
		_, err := client.Fetch(t.Context(), file, ignore)
		return err
	}
	err := expect.OnFullDisk(t, fetch)
	expect.Is(t, err, syscall.EFBIG)
	expect.Equal(t, hint.Of(err), "")
	expect.OK(t, fetch())
	expect.Equal(t, asked(), `["" "1048576-"]`)
}

func TestParallelCallersDownloadOnce(t *testing.T) {
	client := download.Client{Dir: t.TempDir()}
	file, asked := serve(t, serving(content))
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			_, err := client.Fetch(t.Context(), file, ignore)
			return err
		})
	}
	expect.OK(t, group.Wait())
	expect.Equal(t, asked(), `[""]`)
}

func TestCancellingEndsThePauseBetweenAttempts(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	file, _ := serve(t, func(w http.ResponseWriter, r *http.Request) { cancel(); cut(w, r) })
	_, err := download.Client{Dir: t.TempDir(), Backoff: time.Hour}.Fetch(ctx, file, ignore)
	expect.Is(t, err, context.Canceled)
}

func TestAHashCannotNameAPath(t *testing.T) {
	_, err := download.Client{Dir: t.TempDir()}.Fetch(t.Context(), download.File{SHA256: "../" + sum[3:]}, ignore)
	expect.Error(t, err, "no valid SHA-256")
}

func TestGetIsBounded(t *testing.T) {
	file, _ := serve(t, cut, whole, endless)
	expect.Equal(t, bytes.Equal(expect.Must(download.Client{}.Get(t.Context(), file.URL, file.Size)), content), true)
	_, err := download.Client{}.Get(t.Context(), file.URL, file.Size)
	expect.Error(t, err, "larger than")
}
