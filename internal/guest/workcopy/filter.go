package workcopy

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// filterScript is a shell script, because git may run when no sandbox process does.
//
//go:embed filter.sh
var filterScript []byte

// watchFilter is the smudge filter that records when git overwrites a file.
const watchFilter = "sandbox-watch"

// setUpFilters installs a stand-in for each of the host's filters, and the watchFilter for the
// watched files.
func (c clone) setUpFilters(o protocol.RepoUpdate) error {
	if err := c.watch(o.Watch); err != nil || len(o.Watch)+len(o.Filters) == 0 {
		return err
	}
	script := c.file("sandbox/filter.sh")
	if old, _ := os.ReadFile(script); !bytes.Equal(old, filterScript) {
		err := replaceFile(script, filterScript)
		for _, dir := range []string{"checkouts", "stored", "working"} {
			err = errors.Join(err, os.MkdirAll(c.file("sandbox/"+dir), 0o777))
		}
		if err != nil {
			return err
		}
	}
	command := "sh '" + strings.ReplaceAll(script, "'", `'\''`) + "' "
	have, added := c.Settings().Section("filter"), config.New()
	for _, name := range append(o.Filters, watchFilter) {
		switch {
		case have.HasSubsection(name): // the guest may have installed the real one
		case name == watchFilter:
			added.AddOption("filter", name, "smudge", command+"watch %f")
		default:
			added.AddOption("filter", name, "clean", command+"clean").AddOption("filter", name, "smudge", command+"smudge")
		}
	}
	if len(added.Sections) > 0 {
		old, err := os.ReadFile(c.file("config"))
		text := bytes.NewBuffer(append(old, '\n'))
		if err := errors.Join(err, config.NewEncoder(text).Encode(added)); err != nil {
			return err
		}
		if err := replaceFile(c.file("config"), text.Bytes()); err != nil {
			return err
		}
	}
	return c.saveFilteredFiles(o.Filtered)
}

// watch replaces the watchFilter lines of info/attributes, and keeps the other lines.
func (c clone) watch(paths []string) error {
	const ours = " filter=" + watchFilter + "\n"
	old, _ := os.ReadFile(c.file("info/attributes"))
	var text strings.Builder
	for _, path := range paths {
		pattern := git.QuotePath(strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace("/" + path))
		if pattern[0] != '"' {
			pattern = `"` + pattern + `"`
		}
		text.WriteString(pattern + ours)
	}
	for line := range strings.Lines(string(old)) {
		if !strings.HasSuffix(line, ours) {
			text.WriteString(line)
		}
	}
	if text.String() == string(old) {
		return nil
	}
	return errors.Join(os.MkdirAll(c.file("info"), 0o777), replaceFile(c.file("info/attributes"), []byte(text.String())))
}

// saveFilteredFiles keeps a copy of each working form, so that git can check it out again.
func (c clone) saveFilteredFiles(forms []protocol.FilteredFile) error {
	t, err := filetree.Open(c.Top)
	if err != nil {
		return err
	}
	defer t.Close()
	for _, f := range forms {
		if !c.hasAny("sandbox/stored/" + f.Working) {
			if err := replaceFile(c.file("sandbox/stored/"+f.Working), []byte(f.Stored+"\n")); err != nil {
				return err
			}
		}
		if to := "sandbox/working/" + f.Stored; !c.hasAny(to) {
			if err := copyVersion(t, string(f.Path), git.IDOrZero(f.Working), c.file(to)); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyVersion copies the file at path to the file to, if its blob ID is id.
func copyVersion(t *filetree.Tree, path string, id git.ID, to string) error {
	f, err := t.Stat(path)
	if err != nil || !f.IsFile() {
		return err
	}
	r, err := t.Open(f.File)
	if err != nil {
		return err
	}
	defer r.Close()
	out, err := os.Create(to + ".new")
	if err != nil {
		return err
	}
	defer os.Remove(out.Name())
	sum := git.BlobHash(f.Size)
	_, err = io.Copy(io.MultiWriter(out, sum), r)
	if err = errors.Join(err, out.Close()); err != nil || git.ID(sum.Sum(nil)) != id {
		return err
	}
	return os.Rename(out.Name(), to)
}

// forgetStat makes git compare these files by content. Where the index has
// another size, git calls a file modified without running its filter.
func (c clone) forgetStat(paths wire.Strings) error {
	if len(paths) == 0 {
		return nil
	}
	slices.Sort(paths)
	var entries strings.Builder
	err := c.Tracked(func(e git.Staged) {
		if !e.Unmerged && !e.Skipped && filetree.HasPath(paths, e.Path) {
			fmt.Fprintf(&entries, "%o %s\t%s\x00", uint32(e.Mode), e.ID, e.Path)
		}
	})
	if err != nil {
		return err
	}
	return c.run(entries.String(), nil, "update-index", "-z", "--index-info")
}
