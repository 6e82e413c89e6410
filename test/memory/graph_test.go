package memory_test

import (
	"html"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestGraphShowsNoteTextAsText(t *testing.T) {
	t.Parallel()
	memorytest.Need(t, "chromium")
	const markup = `</script><script>document.title="ran"</script><img src=x onerror="document.title='ran'"> {{script}} <!--`
	v := newVault(t, memorytest.Remote{})
	memorytest.Write(t, v.dir, map[string]string{"a.md": markup + " [[b]]", "b.md": "---\nid: <i>b</i>\n---\n"})
	run(t, v.memory("init"))
	page := strings.TrimSpace(run(t, v.memory("graph")))

	args := []string{"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=" + os.Getenv("HOME") + "/chromium", "--dump-dom", "file://" + page + "#a.md"}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	out, err := exec.Command("chromium", args...).Output()
	memorytest.Check(t, err)
	_, panel, _ := strings.Cut(string(out), `<div id="panel">`)
	panel, _, _ = strings.Cut(panel, "</aside>")
	if !strings.Contains(html.UnescapeString(panel), markup) || !strings.Contains(panel, "&lt;i&gt;b") ||
		strings.Contains(panel, "<img") || !strings.Contains(string(out), "<title>Memory</title>") {
		t.Fatalf("the panel is %q", panel)
	}
	memorytest.Sound(t, v.dir)
}
