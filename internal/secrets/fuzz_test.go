package secrets

import (
	"path"
	"strings"
	"testing"
)

func FuzzPrefix(f *testing.F) {
	f.Add("s3://bucket/team/notes/")
	f.Fuzz(func(t *testing.T, address string) {
		bucket, folder, err := parsePrefix(address)
		if whole := "/" + bucket + "/" + folder; err == nil && (strings.ContainsAny(whole, "*?$") || path.Clean(whole)+"/" != whole) {
			t.Fatalf("a policy for %q could cover more", whole)
		}
	})
}
