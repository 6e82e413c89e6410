package debian

import (
	"archive/tar"
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/images/rootfs"
)

const adminDir = "/var/lib/dpkg/"

// Unpacker does to a tree what `dpkg --unpack` does to a system, except that it runs no preinst.
// Under emulation dpkg would take minutes to unpack; this way a VM only has to run the packages'
// scripts.
type Unpacker struct {
	Tree *rootfs.Tree
	// Omit says which files to leave out, as dpkg's path-exclude would.
	Omit func(name string) bool
	// Below reads a file of the underlying system. It is set if Tree is a layer over a working system.
	Below func(name string) []byte

	mu       sync.Mutex
	status   map[string]string   // by package
	interest map[string][]string // the lines of each file in triggers/
}

// Unpack adds the package at file. It may be called concurrently.
func (u *Unpacker) Unpack(file string) error {
	info, err := readControl(file)
	if err != nil {
		return err
	}
	control := bytes.TrimSpace(info["control"])
	delete(info, "control")
	name := field(control, "Package")
	if field(control, "Multi-Arch") == "same" {
		name += ":" + Arch
	}
	if info["list"], err = u.addFiles(file); err != nil {
		return err
	}
	for kind, data := range info {
		mode := int64(0o644)
		if slices.Contains([]string{"preinst", "postinst", "prerm", "postrm", "config"}, kind) {
			mode = 0o755
		}
		if err := u.Tree.WriteFile(adminDir+"info/"+name+"."+kind, data, mode); err != nil {
			return err
		}
	}
	conffiles, err := u.conffiles(string(info["conffiles"]))
	u.record(name, string(control)+"\nStatus: install ok unpacked\n"+conffiles, string(info["triggers"]))
	return err
}

func (u *Unpacker) addFiles(file string) (list []byte, err error) {
	err = Walk(file, func(header *tar.Header, content io.Reader) error {
		if header.Name == "/" {
			list = append(list, "/.\n"...)
			return nil
		}
		list = append(list, header.Name+"\n"...)
		if header.Typeflag != tar.TypeDir && u.Omit(header.Name) {
			return nil
		}
		return u.Tree.Add(header, content)
	})
	return list, err
}

// conffiles returns the status field by which dpkg later tells whether the user
// has edited a configuration file.
func (u *Unpacker) conffiles(names string) (string, error) {
	var lines strings.Builder
	for line := range strings.Lines(names) {
		name := strings.TrimSpace(line)
		if !path.IsAbs(name) {
			continue // a flag, on a file that only upgrades care about
		}
		content, err := u.Tree.Open(name)
		if err != nil {
			return "", err
		}
		sum := md5.New()
		if _, err := io.Copy(sum, content); err != nil {
			return "", err
		}
		fmt.Fprintf(&lines, " %s %x\n", name, sum.Sum(nil))
	}
	if lines.Len() == 0 {
		return "", nil
	}
	return "Conffiles:\n" + lines.String(), nil
}

func (u *Unpacker) record(name, status, triggers string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.status == nil {
		u.status, u.interest = map[string]string{}, map[string][]string{}
	}
	u.status[name] = status
	for line := range strings.Lines(triggers) {
		words := strings.Fields(line)
		if len(words) < 2 || !strings.HasPrefix(words[0], "interest") {
			continue
		}
		file, entry := words[1], name
		if words[0] == "interest-noawait" {
			entry += "/noawait"
		}
		if path.IsAbs(file) {
			file, entry = "File", file+" "+entry
		}
		u.interest[file] = append(u.interest[file], entry+"\n")
	}
}

// Finish writes dpkg's database, in which every package awaits configuration.
func (u *Unpacker) Finish() error {
	var status []string
	for _, name := range slices.Sorted(maps.Keys(u.status)) {
		status = append(status, u.status[name])
	}
	files := map[string]string{"status": strings.Join(status, "\n"), "info/format": "1\n", "available": "", "triggers/Unincorp": ""}
	for file, lines := range u.interest {
		slices.Sort(lines)
		files["triggers/"+file] = strings.Join(lines, "")
	}
	var err error
	for name, text := range files {
		if u.Below != nil && name != "info/format" {
			text = string(u.Below(adminDir+name)) + text
		}
		err = errors.Join(err, u.Tree.WriteFile(adminDir+name, []byte(text), 0o644))
	}
	return err
}
