package mcp

import "testing"

func TestHidesHostPaths(t *testing.T) {
	var h hostPaths
	h.know("/home/Ann Lee", hiddenPath)
	h.know("/home/Ann Lee/my app", "<project>")
	h.know("/home/Ann Lee/my app/memory", "<vault>")
	h.know("", "<nothing>")
	for text, want := range map[string]string{
		"/home/Ann Lee/my app/sandbox.toml has changed":        "<project>/sandbox.toml has changed",
		"no vault in /home/Ann Lee/my app/memory":              "no vault in <vault>",
		"dial unix /home/Ann Lee/.local/control.sock: refused": "dial unix <host>: refused",
		"see /home/Ann Lee/my apple/x":                         "see <host> apple/x",
		`rename "/srv/a" /srv/b: busy (/etc/x).`:               `rename "<host>" <host>: busy (<host>).`,
		"`sandbox memory push --dir=/mnt/notes`":               "`sandbox memory push --dir=<host>`",
		"/workspace is out of date: src/a.go and/or 1 / 2":     "/workspace is out of date: src/a.go and/or 1 / 2",
		"get https://example.com/a/b: EOF":                     "get https://example.com/a/b: EOF",
	} {
		if got := h.hide(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
