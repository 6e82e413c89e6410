package spec

import (
	"path"
	"strings"
	"testing"
)

func FuzzSize(f *testing.F) {
	f.Add("1.5 GiB")
	f.Add("512m")
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil {
			return
		}
		// What no unit divides is written as a bare number, which is not read.
		if again, err := ParseSize(size.String()); size < 1 || size%KiB == 0 && again != size {
			t.Fatalf("%d is written as %s, and read back as %d, %v", size, size, again, err)
		}
	})
}

func FuzzPrefix(f *testing.F) {
	f.Add("s3://bucket/team/notes/")
	f.Fuzz(func(t *testing.T, address string) {
		bucket, folder, err := parsePrefix(address)
		if whole := "/" + bucket + "/" + folder; err == nil && (strings.ContainsAny(whole, "*?$") || path.Clean(whole)+"/" != whole) {
			t.Fatalf("a policy for %q could cover more", whole)
		}
	})
}

func FuzzPort(f *testing.F) {
	for _, text := range []string{"3000", "0:80", "localhost:8080:80", "[::1]:2222:22"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		port, err := ParsePort(text)
		if again, _ := ParsePort(port.String()); err == nil && (again != port || port.Guest == 0) {
			t.Fatalf("%v is read back as %v", port, again)
		}
	})
}
