package config

import (
	"strings"
	"testing"
)

func FuzzFile(f *testing.F) {
	f.Add("ram = \"2G\"\nports = [\"3000\"]\n[network]\nallow = [\"*.example.com\"]\n[memory]\ndir = \"memory\"\n[tools.deploy]\ncommand = [\"true\"]\nask = true\n")
	f.Add("cpu = 2\n[[workspace]]\nhide = 1")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parse(FileName, []byte(text))
		if err != nil && !strings.Contains(err.Error(), FileName) {
			t.Fatalf("%q does not name the file", err)
		}
		if _, unfit := file.guarded(); err == nil && unfit != nil {
			t.Fatalf("it could not be trusted: %v", unfit)
		}
	})
}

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
