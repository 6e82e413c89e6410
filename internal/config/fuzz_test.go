package config

import (
	"strings"
	"testing"
)

func FuzzFile(f *testing.F) {
	f.Add("ram = \"2G\"\nports = [\"3000\"]\n[network]\nallow = [\"*.example.com\"]\n[memory]\ndir = \"memory\"\n[tools.deploy]\ncommand = [\"true\"]\nask = true\n")
	f.Add("cpu = 2\n[[workspace]]\nhide = 1")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := ProcessEnv().parse(FileName, []byte(text))
		if err != nil && !strings.Contains(err.Error(), FileName) {
			t.Fatalf("%q does not name the file", err)
		}
		if _, unfit := file.guarded(); err == nil && unfit != nil {
			t.Fatalf("it could not be trusted: %v", unfit)
		}
	})
}
