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

	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/wire"
)

// devcontainerFile has a devcontainer.Image. It is in the image, so that layers over it and pushed copies have it too.
const devcontainerFile = "/etc/sandbox/devcontainer.json"

// Devcontainer returns what the image in dir says of itself as a devcontainer's.
func Devcontainer(dir string) (image devcontainer.Image) {
	layers := Layers(dir)
	_ = json.Unmarshal(readFromImage(layers, devcontainerFile), &image) // another image has only its ENV
	image.Env = strings.FieldsFunc(string(readFromImage(layers, wire.ImageEnv)), func(r rune) bool { return r == 0 })
	return image
}

// adaptDevcontainer readies an image for a devcontainer with these users, and does nothing if they are nil.
// features is the metadata of the Features that have been added to it.
func adaptDevcontainer(tree *rootfs.Tree, config oci.Config, users *devcontainer.Users, features []devcontainer.Metadata) error {
	if users == nil {
		return nil
	}
	metadata, err := devcontainer.ParseLabel(config.Labels[devcontainer.MetadataLabel])
	if err != nil {
		return hint.With(err, "use another image")
	}
	image, err := adoptUser(tree, users.Over(metadata, config.User).Remote)
	if err != nil {
		return err
	}
	image.Metadata = slices.Concat(metadata, features)
	text, err := json.Marshal(image)
	return cmp.Or(err, tree.Edit(devcontainerFile, 0o644, replaceWith(string(text))))
}

// adoptUser gives the guest's user the home, the groups and the files of one of the image's. Of root's it gives only the home.
func adoptUser(tree *rootfs.Tree, name string) (devcontainer.Image, error) {
	theirs, err := findUser(tree, name)
	if err != nil {
		return devcontainer.Image{}, err
	}
	image := devcontainer.Image{User: theirs.Name}
	if home := path.Clean(theirs.Home); home == "/root" || path.Dir(home) == "/home" && home != userHome {
		image.Home = home
		if err := cmp.Or(tree.EnsureDir("/home", 0o755), tree.Relocate(home, userHome)); err != nil {
			return image, err
		}
	}
	if theirs.Uid == 0 {
		image.User = "root"
		return image, nil
	}
	if theirs.Uid != userID {
		tree.Chown(userID, func(_ string, uid int) bool { return uid == theirs.Uid })
	}
	return image, cmp.Or(
		tree.Edit("/etc/passwd", 0o644, editEntries(func(fields []string) {
			if fields[0] == theirs.Name {
				fields[2] = strconv.Itoa(userID)
			}
		})),
		tree.Edit("/etc/group", 0o644, editEntries(func(fields []string) {
			members := strings.FieldsFunc(fields[3], func(r rune) bool { return r == ',' })
			if slices.Contains(members, theirs.Name) || fields[2] == strconv.Itoa(theirs.Gid) && theirs.Gid != userID {
				fields[3] = strings.Join(append(members, wire.User), ",")
			}
		})),
	)
}

// findUser takes a name or a number. As for a container engine, a number needs no account.
func findUser(tree *rootfs.Tree, name string) (user.User, error) {
	if passwd, err := tree.Open("/etc/passwd"); err == nil {
		if found, _ := user.ParsePasswdFilter(passwd, func(u user.User) bool { return u.Name == name || strconv.Itoa(u.Uid) == name }); len(found) > 0 {
			return found[0], nil
		}
	}
	if id, err := strconv.Atoi(name); err == nil || name == "root" {
		return user.User{Name: name, Uid: id, Gid: userID}, nil
	}
	if name == wire.User {
		return user.User{Name: name, Uid: userID, Gid: userID}, nil
	}
	return user.User{}, hint.With(fmt.Errorf("it has no user %.64q", name), "correct remoteUser in %s", devcontainer.FileName)
}

// editEntries returns a function that has edit change each entry in the text of a passwd or group file.
func editEntries(edit func(fields []string)) func(string) string {
	return func(old string) string {
		lines := strings.Split(old, "\n")
		for i, line := range lines {
			if fields := strings.Split(line, ":"); len(fields) >= 4 {
				edit(fields)
				lines[i] = strings.Join(fields, ":")
			}
		}
		return strings.Join(lines, "\n")
	}
}
