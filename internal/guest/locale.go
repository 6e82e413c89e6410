package guest

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	defaultLocale = "C.UTF-8"
	localeDir     = "usr/lib/locale"
)

// timeZone returns the TZ for a caller's zone, or "" if the guest has been given a zone of its own.
func timeZone(caller wire.LocalTime) string {
	if caller == (wire.LocalTime{}) {
		return ""
	}
	if own, err := os.Readlink("/etc/localtime"); err == nil && path.Base(own) != "UTC" {
		return ""
	}
	if caller.Zone != "" && unix.Access("/usr/share/zoneinfo/"+caller.Zone, unix.R_OK) == nil {
		return caller.Zone
	}
	return caller.ZoneRule
}

var localeVariables = []string{
	"LANG", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT",
	"LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME",
}

// replaceMissingLocales puts defaultLocale in place of each locale in env that the system at root
// lacks. For a single missing one, glibc would fall back on ASCII altogether.
func replaceMissingLocales(env []string, root string) {
	if slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "LOCPATH=") }) {
		return
	}
	for i, entry := range env {
		if key, name, _ := strings.Cut(entry, "="); slices.Contains(localeVariables, key) && !hasLocale(root, name) {
			env[i] = key + "=" + defaultLocale
		}
	}
}

func hasLocale(root, name string) bool {
	if name == "" || name == "C" || name == "POSIX" || name == defaultLocale {
		return true
	}
	stored := storedLocaleName(name)
	for _, dir := range []string{name, stored} {
		if unix.Access(path.Join(root, localeDir, dir, "LC_CTYPE"), unix.R_OK) == nil {
			return true
		}
	}
	if archive, err := os.Open(path.Join(root, localeDir, "locale-archive")); err == nil {
		defer archive.Close()
		return archiveHasLocale(archive, stored)
	}
	musl, _ := filepath.Glob(path.Join(root, "lib/ld-musl-*")) // which takes any name for UTF-8
	return len(musl) > 0
}

// storedLocaleName spells the character set as glibc stores it: de_DE.UTF-8@euro is de_DE.utf8@euro.
func storedLocaleName(name string) string {
	language, rest, hasCharset := strings.Cut(name, ".")
	if !hasCharset {
		return name
	}
	charset, _, _ := strings.Cut(rest, "@")
	return language + "." + strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(charset)) + rest[len(charset):]
}

// archiveHasLocale looks for name in the table of strings of glibc's locale-archive.
func archiveHasLocale(archive io.ReaderAt, name string) bool {
	const tableFieldsAt, longestTable = 20, 1 << 20
	var table struct{ Offset, Used uint32 }
	if binary.Read(io.NewSectionReader(archive, tableFieldsAt, 8), binary.NativeEndian, &table) != nil {
		return false
	}
	names := make([]byte, 1+min(table.Used, longestTable))
	_, _ = archive.ReadAt(names[1:], int64(table.Offset))
	return bytes.Contains(names, []byte("\x00"+name+"\x00"))
}
