package ports

import "testing"

func FuzzParse(f *testing.F) {
	for _, text := range []string{"3000", "0:80", "localhost:8080:80", "[::1]:2222:22"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		port, err := Parse(text)
		if again, _ := Parse(port.String()); err == nil && (again != port || port.Guest == 0) {
			t.Fatalf("%v is read back as %v", port, again)
		}
	})
}
