package projects

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/git"
)

// fingerprint is what can be observed of a project without changing it or reading its history.
// A field that is "" is unknown, and matches nothing.
type fingerprint struct {
	// Folder and GitDir identify directories by inode and birth time, and survive a rename.
	Folder string `json:"folder,omitempty"`
	GitDir string `json:"git_dir,omitempty"`
	IsRepo bool   `json:"is_repo,omitempty"`
	// Within is the project's path from the top of its work tree.
	Within string `json:"within,omitempty"`
	// Reflog is a digest of the oldest entry in HEAD's reflog, which survives any copy. Written
	// is the size and modification time of a file that seldom changes, which survive mv and cp
	// -a. Neither survives a clone.
	Reflog  string `json:"reflog,omitempty"`
	Written string `json:"written,omitempty"`
	// Origin is a digest of the URL of the remote origin.
	Origin string `json:"origin,omitempty"`
}

func fingerprintOf(dir string) fingerprint {
	w, isRepo := git.WorkTreeAround(dir, nil)
	if !isRepo {
		return fingerprint{Folder: folderID(dir), Written: writtenAt(filepath.Join(dir, settingsName))}
	}
	m := fingerprint{Folder: folderID(dir), GitDir: folderID(w.GitDir), IsRepo: true, Within: w.Relative(dir), Origin: origin(w)}
	m.Written = writtenAt(filepath.Join(w.GitDir, "description"))
	if w.GitDir != w.CommonDir {
		m.Written = writtenAt(filepath.Join(w.GitDir, "commondir"))
	}
	readStart(filepath.Join(w.GitDir, "logs", "HEAD"), func(log io.Reader) {
		if entry, err := bufio.NewReaderSize(log, 512).ReadString('\n'); err == nil {
			// Work trees that were added in one second differ only in their names.
			m.Reflog = digest(filepath.Base(w.GitDir) + "\n" + entry)
		}
	})
	return m
}

func same(a, b string) bool { return a != "" && a == b }

// isSameFolder reports whether now is the same directory as m, and does not hold a different
// repository.
func (m fingerprint) isSameFolder(now fingerprint) bool {
	bothHoldOne := m.IsRepo && now.IsRepo && m.Within == "" && now.Within == ""
	return same(m.Folder, now.Folder) && (!bothHoldOne || same(m.GitDir, now.GitDir) || m.isCopiedAs(now))
}

// isSameProject reports whether now, observed at m's path, is still the project m.
func (m fingerprint) isSameProject(now fingerprint) bool {
	if m.Folder == "" && now.Folder == "" {
		// The filesystem has no birth times, so only a different history shows a different
		// project.
		return m.Reflog == "" || now.Reflog == "" || m.isCopiedAs(now)
	}
	// A checkout can delete a project below the top, and make its folder anew.
	return m.isSameFolder(now) || same(m.GitDir, now.GitDir) && m.Within == now.Within
}

func (m fingerprint) isCopiedAs(now fingerprint) bool {
	return m.Within == now.Within && (same(m.Reflog, now.Reflog) || same(m.Written, now.Written))
}

func (m fingerprint) isClonedAs(now fingerprint) bool {
	return m.Within == now.Within && same(m.Origin, now.Origin)
}

// folderID identifies a directory by its inode and birth time, because a deleted folder's
// inode is soon reused. It omits the device, whose number can change at a reboot.
func folderID(dir string) string {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_INO|unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 || stat.Btime.Sec == 0 {
		return ""
	}
	return fmt.Sprintf("%d@%d.%09d", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
}

// writtenAt returns "" for a time in whole seconds, which an archive may give to all of its
// files.
func writtenAt(file string) string {
	info, err := os.Stat(file)
	if err != nil || info.ModTime().Nanosecond() == 0 {
		return ""
	}
	return fmt.Sprintf("%d@%d", info.Size(), info.ModTime().UnixNano())
}

func origin(w git.WorkTree) string {
	settings := config.New()
	readStart(filepath.Join(w.CommonDir, "config"), func(text io.Reader) {
		_ = config.NewDecoder(text).Decode(settings) // what precedes an error still counts
	})
	address := settings.Section("remote").Subsection("origin").Option("url")
	if parsed, err := url.Parse(address); err == nil {
		parsed.User = nil // a token changes from one clone to the next
		address = parsed.String()
	}
	if address == "" {
		return ""
	}
	return digest(strings.TrimSuffix(strings.TrimSuffix(address, "/"), ".git"))
}

// readStart gives use the first MiB of a regular file, if there is one at path.
func readStart(path string, use func(io.Reader)) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		use(io.LimitReader(f, 1<<20))
	}
}

func digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }
