package seal

import (
	"slices"
	"strings"
	"testing"
)

func FuzzRecipients(f *testing.F) {
	f.Add("# a comment\r\nage1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p\r\n")
	f.Add("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHsKLqeplhpW+uObz5dvMgjz1OxfM/XXUB+VHtZ6isGN a comment")
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := parseRecipients(text)
		if err != nil {
			return
		}
		if again, err := parseRecipients(strings.Join(keys, "\n")); err != nil || !slices.Equal(again, keys) {
			t.Fatalf("%q came back as %q: %v", keys, again, err)
		}
	})
}
