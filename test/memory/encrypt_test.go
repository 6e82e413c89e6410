package memory_test

import (
	"bufio"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestThePassphraseOfAnSSHKeyIsAskedForOnce(t *testing.T) {
	t.Parallel()
	memorytest.Need(t, "ssh-keygen")
	remote, key := memorytest.Directory(t), filepath.Join(t.TempDir(), "key")
	origin, clone := newVault(t, remote), newVault(t, remote)
	run(t, origin.command("ssh-keygen", "-q", "-t", "ed25519", "-N", "hush-hush", "-f", key))
	run(t, origin.memory("init", "--remote", remote.URL, "--recipient", key+".pub"))
	run(t, origin.memory("push"))

	cmd := clone.memory("pull", remote.URL, "--identity", key)
	cmd.Env = append(cmd.Env, "TERM=dumb", "HOME="+t.TempDir())
	terminal := expect.Must(pty.Start(cmd))
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	expect.Contains(t, expect.Must(screen.ReadString(')')), "Passphrase of "+key)
	expect.Must(terminal.WriteString("hush-hush\r"))
	shown, _ := io.ReadAll(screen)
	if err := cmd.Wait(); err != nil || strings.Contains(string(shown), "hush") {
		t.Fatalf("%v: %s", err, shown)
	}
	expect.Equal(t, memorytest.Read(t, clone.dir), memorytest.Read(t, origin.dir))
}
