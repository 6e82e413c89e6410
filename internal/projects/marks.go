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

// marks are what can be seen of a project without changing it or reading its
// history. A mark that is "" is unknown, and matches nothing.
type marks struct {
	// Folder and GitDir name directories of the filesystem, and survive a rename.
	Folder string `json:"folder,omitempty"`
	GitDir string `json:"git_dir,omitempty"`
	IsRepo bool   `json:"is_repo,omitempty"`
	// Within is the project's path from the top of its work tree.
	Within string `json:"within,omitempty"`
	// Reflog is a digest of the oldest entry in HEAD's reflog, which survives any
	// copy. Written is when a file that seldom changes was written, which survives
	// mv and cp -a. Neither survives a clone.
	Reflog  string `json:"reflog,omitempty"`
	Written string `json:"written,omitempty"`
	// Origin is a digest of the URL of the remote origin.
	Origin string `json:"origin,omitempty"`
}

func marksOf(dir string) marks {
	w, isRepo := git.WorkTreeAround(dir)
	if !isRepo {
		return marks{Folder: folderID(dir), Written: writtenAt(filepath.Join(dir, settingsName))}
	}
	m := marks{Folder: folderID(dir), GitDir: folderID(w.GitDir), IsRepo: true, Within: w.Relative(dir), Origin: origin(w)}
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

// isSameFolder reports whether now is the very directory of m, with no other repository in it.
func (m marks) isSameFolder(now marks) bool {
	bothHoldOne := m.IsRepo && now.IsRepo && m.Within == "" && now.Within == ""
	return same(m.Folder, now.Folder) && (!bothHoldOne || same(m.GitDir, now.GitDir) || m.isCopiedAs(now))
}

// isStill reports whether now, seen at the path of m, is m itself.
func (m marks) isStill(now marks) bool {
	if m.Folder == "" && now.Folder == "" {
		// On such a filesystem only another history shows another project.
		return m.Reflog == "" || now.Reflog == "" || m.isCopiedAs(now)
	}
	// A checkout can delete a project below the top, and make its folder anew.
	return m.isSameFolder(now) || same(m.GitDir, now.GitDir) && m.Within == now.Within
}

func (m marks) isCopiedAs(now marks) bool {
	return m.Within == now.Within && (same(m.Reflog, now.Reflog) || same(m.Written, now.Written))
}

func (m marks) isClonedAs(now marks) bool {
	return m.Within == now.Within && same(m.Origin, now.Origin)
}

// folderID needs the time of birth, since the inode of a deleted folder is soon
// used again. It leaves out the device, whose number can change at a reboot.
func folderID(dir string) string {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_INO|unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 || stat.Btime.Sec == 0 {
		return ""
	}
	return fmt.Sprintf("%d@%d.%09d", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
}

// writtenAt passes over whole seconds, which an archive may give to all its files.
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
