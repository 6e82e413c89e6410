package hide

import (
	"strings"
	"testing"
)

func FuzzSecrets(f *testing.F) {
	f.Add("d/.env.bak~", []byte("token: a1b2c3d4"))
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		if ByName(name) != ByName(strings.ToLower(name)) {
			t.Fatal("case counts")
		}
		ByContent(name, data)
	})
}
