package images

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/wire"
)

// The agent is the same in every image, since its files outlive a reset.
const (
	agentID   = 1000
	agentHome = "/home/" + wire.User
)

// sudoers is as in the headless image, for an image that has sudo.
const sudoers = wire.User + ` ALL=(ALL:ALL) NOPASSWD: ALL
Defaults env_keep += "GO* npm_config_* PIP_* *_CA_BUNDLE NODE_EXTRA_CA_CERTS SSL_CERT_FILE"
`

// adapt gives a container image what an engine would add to it, and the agent's
// account. It runs nothing, so the image needs neither a shell nor useradd.
func adapt(tree *rootfs.Tree, env []string) error {
	// Most of these are mounted on, which must not follow a link.
	for _, dir := range []string{"/dev", "/proc", "/sys", "/run", "/home", agentHome, wire.Workspace, wire.Memory} {
		if err := tree.EnsureDir(dir, 0o755); err != nil {
			return err
		}
	}
	return cmp.Or(
		tree.EnsureDir("/tmp", 0o1777),
		tree.EnsureDir("/root", 0o700),
		addAgent(tree),
		addEnv(tree, env),
		tree.Edit("/etc/hosts", 0o644, func(old string) string {
			if slices.Contains(strings.Fields(old), "localhost") {
				return old
			}
			return "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n" + old
		}),
		// The guest fills these in, and must not follow a link to do it.
		tree.Edit("/etc/hostname", 0o644, replaceWith("")),
		tree.Edit("/etc/machine-id", 0o644, replaceWith("")),
	)
}

func replaceWith(text string) func(string) string { return func(string) string { return text } }

// addAgent puts the agent ahead of any user with its number, such as ubuntu or
// node, whose files it then shares. An agent of the image's own hands its files over.
func addAgent(tree *rootfs.Tree) error {
	shell := "/bin/sh"
	if _, err := tree.Open("/bin/bash"); err == nil {
		shell = "/bin/bash"
	}
	var formerID int
	err := cmp.Or(
		tree.Edit("/etc/passwd", 0o644, func(old string) string {
			formerID = idOf(old, wire.User)
			return withAgent(old, "root:*:0:0::/root:"+shell, fmt.Sprintf("%s:*:%d:%[2]d::%s:%s", wire.User, agentID, agentHome, shell))
		}),
		tree.Edit("/etc/group", 0o644, func(old string) string {
			return withAgent(old, "root:x:0:", fmt.Sprintf("%s:x:%d:", wire.User, agentID))
		}),
		tree.Edit("/etc/sudoers.d/"+wire.User, 0o440, replaceWith(sudoers)),
	)
	tree.Chown(agentID, func(name string, uid int) bool {
		within := func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }
		return uid == formerID && uid != 0 || slices.ContainsFunc([]string{agentHome, wire.Workspace, wire.Memory}, within)
	})
	return err
}

// idOf returns a user's number in the text of a passwd file, or 0.
func idOf(passwd, user string) (id int) {
	for line := range strings.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] == user {
			id, _ = strconv.Atoi(fields[2])
		}
	}
	return id
}

// withAgent returns a passwd or group file that starts with root and the agent.
func withAgent(old, root, agent string) string {
	lines := []string{root, agent}
	for line := range strings.Lines(old) {
		switch name, _, _ := strings.Cut(line, ":"); name {
		case "root":
			lines[0] = strings.TrimSpace(line)
		case wire.User:
		default:
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// addEnv keeps the image's ENV in the image, where every layer over it finds it too.
func addEnv(tree *rootfs.Tree, env []string) error {
	var kept []string
	for _, entry := range env {
		key, value, ok := strings.Cut(entry, "=")
		// The image means its own user.
		if !ok || strings.Contains(entry, "\x00") || slices.Contains([]string{"HOME", "USER", "LOGNAME"}, key) {
			continue
		}
		kept = append(kept, entry)
		if key == "PATH" {
			// Most systems' /etc/profile sets PATH anew for a login shell.
			script := `export PATH="$HOME/.local/bin":'` + strings.ReplaceAll(value, "'", `'\''`) + "'\n"
			if err := tree.Edit("/etc/profile.d/00-sandbox-path.sh", 0o644, replaceWith(script)); err != nil {
				return err
			}
		}
	}
	return tree.Edit(wire.ImageEnv, 0o644, replaceWith(strings.Join(kept, "\x00")))
}
