package images

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/wire"
)

// The guest's user has the same ID and home in every image, since that user's files outlive a reset.
const (
	userID   = 1000
	userHome = "/home/" + wire.User
)

// sudoers gives an image that has sudo the same rules as the headless image.
const sudoers = wire.User + ` ALL=(ALL:ALL) NOPASSWD: ALL
Defaults env_keep += "GO* npm_config_* PIP_* *_CA_BUNDLE NODE_EXTRA_CA_CERTS SSL_CERT_FILE"
`

// adapt adds to a container image what a container engine would, and the account of the guest's
// user. It runs nothing, so the image needs neither a shell nor useradd.
func adapt(tree *rootfs.Tree, config oci.Config) error {
	// Most of these are mount points, which must not be links.
	for _, dir := range []string{"/dev", "/proc", "/sys", "/run", "/home", userHome, wire.Workspace, wire.Memory} {
		if err := tree.EnsureDir(dir, 0o755); err != nil {
			return err
		}
	}
	if !tree.LeadsTo("/root", userHome) { // as it does in a devcontainer for root
		if err := tree.EnsureDir("/root", 0o700); err != nil {
			return err
		}
	}
	return cmp.Or(
		tree.EnsureDir("/tmp", 0o1777),
		addConfig(tree, config), // before addUser, which may hide the image's user of the same ID
		addUser(tree),
		addEnv(tree, config.Env),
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

// addUser adds the guest's user ahead of any user with the same ID, such as ubuntu or node, whose
// files it then shares. If the image has its own user of that name, the new one takes over its
// files.
func addUser(tree *rootfs.Tree) error {
	shell := "/bin/sh"
	if _, err := tree.Open("/bin/bash"); err == nil {
		shell = "/bin/bash"
	}
	var formerID int
	err := cmp.Or(
		tree.Edit("/etc/passwd", 0o644, func(old string) string {
			formerID = idOf(old, wire.User)
			return withUser(old, "root:*:0:0::/root:"+shell, fmt.Sprintf("%s:*:%d:%[2]d::%s:%s", wire.User, userID, userHome, shell))
		}),
		tree.Edit("/etc/group", 0o644, func(old string) string {
			return withUser(old, "root:x:0:", fmt.Sprintf("%s:x:%d:", wire.User, userID))
		}),
		tree.Edit("/etc/sudoers.d/"+wire.User, 0o440, replaceWith(sudoers)),
	)
	tree.Chown(userID, func(name string, uid int) bool {
		within := func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }
		return uid == formerID && uid != 0 || slices.ContainsFunc([]string{userHome, wire.Workspace, wire.Memory}, within)
	})
	return err
}

// idOf returns a user's ID in the text of a passwd file, or 0.
func idOf(passwd, name string) (id int) {
	for line := range strings.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] == name {
			id, _ = strconv.Atoi(fields[2])
		}
	}
	return id
}

// withUser returns a passwd or group file that starts with root and the guest's user.
func withUser(old, root, ours string) string {
	lines := []string{root, ours}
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

// addConfig stores the image's USER and WORKDIR beside its ENV, with a container engine's defaults.
func addConfig(tree *rootfs.Tree, config oci.Config) error {
	stored := wire.ImageConfig{User: cmp.Or(config.User, "root"), Home: "/", Dir: path.Join("/", config.WorkDir)}
	name, _, _ := strings.Cut(stored.User, ":")
	if name == "root" || name == "0" {
		stored.Home = "/root"
	}
	if passwd, err := tree.Open("/etc/passwd"); err == nil {
		if found, _ := user.ParsePasswdFilter(passwd, func(u user.User) bool { return u.Name == name || strconv.Itoa(u.Uid) == name }); len(found) > 0 {
			stored.Home = cmp.Or(found[0].Home, stored.Home)
		}
	}
	if name == wire.User {
		stored.Home = userHome
	}
	for _, entry := range config.Env {
		if home, ok := strings.CutPrefix(entry, "HOME="); ok && home != "" {
			stored.Home = home
		}
	}
	text, err := json.Marshal(stored)
	return cmp.Or(err, tree.Edit(wire.ImageConfigFile, 0o644, replaceWith(string(text))))
}

// addEnv stores the image's ENV in a file of the image, so that layers built over it inherit it.
func addEnv(tree *rootfs.Tree, env []string) error {
	var kept []string
	for _, entry := range env {
		key, value, ok := strings.Cut(entry, "=")
		// These variables describe the image's own user, not the guest's.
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
