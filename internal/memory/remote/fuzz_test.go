package remote

import (
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/seal"
	"github.com/sandbox/sandbox/internal/objstore"
)

func FuzzManifestAndHead(f *testing.F) {
	f.Add(`{"format": "sandbox-memory", "version": 1, "series": "a", "bundles": [{"key": "bundles/a", "head": "28c8f454f91652d9423a83cb43de1b7024ff7b16"}]}`, "refs/heads/main\n")
	f.Add(`{"format": "sandbox-memory", "version": 2, "sealed": "YWdlLWVuY3J5cHRpb24ub3JnL3YxCg==", "layout": "git-remote-s3"}`, "")
	f.Fuzz(func(t *testing.T, manifest, head string) {
		// The first line keeps a text from being taken for a link.
		dir := expect.Files{manifestKey: "\n" + manifest, headKey: "\n" + head}.Write(t, t.TempDir())
		r := &Remote{Store: expect.Must(objstore.Open(t.Context(), dir, objstore.Config{})), Keys: &seal.Keyring{}}
		if s, err := r.readManifest(t.Context()); err == nil {
			for _, l := range s.Bundles {
				if !filepath.IsLocal(l.Key) || s.Heads()[0].IsZero() {
					t.Fatalf("took %+v", s.manifest)
				}
			}
		}
		if s, err := r.readRef(t.Context()); err == nil && !filepath.IsLocal(s.ref) {
			t.Fatalf("took the branch %q", s.ref)
		}
	})
}
