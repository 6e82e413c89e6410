package guest

import (
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/javatrust"
	"github.com/sandbox/sandbox/internal/wire"
)

// imageJavas returns patterns for the Java runtimes that a distribution or a container image has.
func imageJavas() []string {
	runtimes := []string{"/usr/lib/jvm/*", "/opt/java/*"}
	for _, entry := range readImageEnv() {
		if dir, ok := strings.CutPrefix(entry, "JAVA_HOME="); ok {
			runtimes = append(runtimes, dir)
		}
	}
	return runtimes
}

// userJavas returns patterns for the runtimes that people unpack, and that version managers install.
func userJavas() []string {
	const home = "/home/" + wire.User
	return []string{
		"/opt/*", "/usr/local/*", home + "/*", home + "/.jdks/*", home + "/.gradle/jdks/*",
		home + "/.sdkman/candidates/java/*", home + "/.asdf/installs/java/*", home + "/.local/share/mise/installs/java/*",
	}
}

// javaStores returns the trust stores of the runtimes that match patterns. A pattern is a folder, or ends in "/*".
func javaStores(patterns []string) (stores []string) {
	for _, pattern := range patterns {
		if resolveOwn(strings.TrimSuffix(pattern, "/*"), fs.ModeDir) == "" {
			continue
		}
		dirs, _ := filepath.Glob(pattern)
		for _, dir := range dirs {
			for _, name := range []string{dir + "/lib/security/cacerts", dir + "/jre/lib/security/cacerts"} {
				if store := resolveOwn(name, 0); store != "" && !slices.Contains(stores, store) {
					stores = append(stores, store)
				}
			}
		}
	}
	return stores
}

// resolveOwn resolves the links in name. It returns "" unless that is a file of the given kind, reached
// through the system and the home alone. A store in a live folder or in the workspace is the host's.
func resolveOwn(name string, kind fs.FileMode) string {
	resolved, err := securejoin.SecureJoinVFS("/", name, ownFiles{})
	if err != nil {
		return ""
	}
	if info, err := os.Lstat(resolved); err != nil || info.Mode().Type() != kind {
		return ""
	}
	return resolved
}

// ownFiles refuses to enter another mount than the overlay's, and asks no live folder's host.
type ownFiles struct{}

func (ownFiles) Readlink(name string) (string, error) { return os.Readlink(name) }

func (ownFiles) Lstat(name string) (fs.FileInfo, error) {
	var file, system unix.Statx_t
	const flags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_STATX_DONT_SYNC
	name = filepath.Clean(name)
	if err := errors.Join(unix.Statx(unix.AT_FDCWD, name, flags, 0, &file), unix.Statx(unix.AT_FDCWD, "/etc", flags, 0, &system)); err != nil {
		return nil, err
	}
	isOverlay := file.Dev_major == system.Dev_major && file.Dev_minor == system.Dev_minor
	if file.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 && !isOverlay || name == wire.Workspace || name == wire.Memory {
		return nil, unix.EXDEV
	}
	return os.Lstat(name)
}

// fileVersion changes whenever a file is written or replaced.
type fileVersion struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

func versionOf(name string) fileVersion {
	var stat unix.Stat_t
	_ = unix.Stat(name, &stat)
	return fileVersion{stat.Ino, stat.Size, stat.Ctim}
}

// updateJavaStore tells a runtime what trust has added, and returns the version of its store that it has dealt with.
func updateJavaStore(name string) (fileVersion, error) {
	var stat unix.Stat_t
	before := versionOf(name)
	old, err := os.ReadFile(name)
	if err := errors.Join(err, unix.Stat(name, &stat)); err != nil {
		return before, err
	}
	updated, err := javatrust.Update(old, addedCerts(rootsFile, authorityFile))
	if err != nil || updated == nil {
		return before, err
	}
	// A store that is half written, as on a full disk, would trust nothing.
	draft := name + ".sandbox"
	defer os.Remove(draft)
	err = errors.Join(os.WriteFile(draft, updated, 0o644), os.Chown(draft, int(stat.Uid), int(stat.Gid)))
	if err != nil || versionOf(name) != before { // then an installer is at work on it
		return before, err
	}
	err = os.Rename(draft, name)
	return versionOf(name), err
}

// linkForJava is for a Java that apt installs later. Debian fills its store from the links in
// /etc/ssl/certs, and takes one certificate from each.
func linkForJava() error {
	const links, singles = "/etc/ssl/certs/sandbox-", localCerts + "sandbox-host/"
	old, _ := filepath.Glob(links + "*.pem")
	for _, name := range append(old, singles) {
		_ = os.RemoveAll(name) // or making it anew fails
	}
	err := errors.Join(os.MkdirAll(singles, 0o755), os.Symlink(authorityFile, links+"gateway.pem"))
	for _, cert := range addedCerts(rootsFile) {
		name := fmt.Sprintf("%.8x.pem", sha256.Sum256(cert))
		err = errors.Join(err, os.WriteFile(singles+name, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o644), os.Symlink(singles+name, links+name))
	}
	return err
}
