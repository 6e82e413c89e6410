package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
)

const allowKey = "network.allow"

// AllowForUser adds a host to network.allow in the user's own file, and returns that file's path.
func (e Env) AllowForUser(host string) (string, error) {
	dir, err := e.ConfigDir()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	path := filepath.Join(dir, UserFileName)
	_, err = e.allowIn(path, host, func(File) error { return nil })
	return path, err
}

// AllowForProject is AllowForUser for a project's file, which must be trusted, and stays so.
func (e Env) AllowForProject(project, host string) (string, error) {
	path := filepath.Join(project, FileName)
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return path, hint.With(fmt.Errorf("%s is not a plain file", path), "add %q to %s in it yourself", host, allowKey)
	}
	// What is trusted is what was written here, and not what the file holds by then.
	edited, err := e.allowIn(path, host, func(old File) error { return e.checkTrust(project, old) })
	if err == nil {
		_, _, err = e.trustFile(project, edited)
	}
	return path, err
}

// allowIn edits the file at path if check accepts it, and keeps its comments and layout.
func (e Env) allowIn(path, host string, check func(File) error) (File, error) {
	data, err := ReadText(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return File{}, err
	}
	old, err := e.parse(path, data)
	if err = cmp.Or(err, check(old)); err != nil || slices.Contains(old.given[allowKey], host) {
		return old, err
	}
	text, edited, ok := e.withAllowed(old, data, host)
	if !ok {
		return old, hint.With(fmt.Errorf("%s is laid out in a way that cannot be edited", path), "add %q to %s in it yourself", host, allowKey)
	}
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	target, _ := filepath.EvalSymlinks(path) // dotfiles are often links
	return edited, durable.WriteFile(cmp.Or(target, path), []byte(text), mode)
}

// withAllowed tries each place where TOML could have the list, and takes the first edit that changes that list and nothing else.
func (e Env) withAllowed(old File, data []byte, host string) (string, File, bool) {
	text, item, newline := string(data), strconv.Quote(host), "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += newline
	}
	lines := strings.SplitAfter(text, "\n")
	withLine := func(number int, change func(string) string) string {
		changed := slices.Clone(lines)
		changed[number-1] = change(changed[number-1])
		return strings.Join(changed, "")
	}
	var edits []string
	if at := lineOf(data, allowKey); at > 0 {
		edits = append(edits, withLine(at, func(line string) string {
			before, after, _ := strings.Cut(line, "[")
			if rest := strings.TrimSpace(after); rest == "" {
				return line + "  " + item + "," + newline
			} else if strings.HasPrefix(rest, "]") {
				return before + "[" + item + after
			}
			return before + "[" + item + ", " + after
		}))
	}
	if at := lineOf(data, "network"); at > 0 {
		edits = append(edits, withLine(at, func(line string) string { return line + "allow = [" + item + "]" + newline }))
	}
	table := "[network]" + newline + "allow = [" + item + "]" + newline
	edits = append(edits, strings.TrimPrefix(text+newline+table, newline), allowKey+" = ["+item+"]"+newline+text)

	want := maps.Clone(old.given)
	want[allowKey] = append([]string{host}, want[allowKey]...)
	for _, edit := range edits {
		if f, err := e.parse(old.Path, []byte(edit)); err == nil && maps.EqualFunc(f.given, want, slices.Equal) {
			return edit, f, true
		}
	}
	return "", File{}, false
}
