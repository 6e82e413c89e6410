package guest

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func localeArchive(names string) []byte {
	header := binary.NativeEndian.AppendUint32(make([]byte, 20), 28)
	return append(binary.NativeEndian.AppendUint32(header, uint32(len(names))), names...)
}

func TestOnlyMissingLocalesAreReplaced(t *testing.T) {
	glibc := expect.Files{
		localeDir + "/locale-archive": string(localeArchive("de_DE.utf8\x00ca_ES.utf8@valencia\x00")), localeDir + "/fr_FR.utf8/LC_CTYPE": "",
	}.Write(t, t.TempDir())
	musl := expect.Files{"lib/ld-musl-x86_64.so.1": ""}.Write(t, t.TempDir())
	for _, c := range []struct{ root, given, want string }{
		{glibc, "LANG=en_US.UTF-8 LC_CTYPE=UTF-8 LC_TIME=e_DE.utf8 LC_NAME=de_DE", "LANG=C.UTF-8 LC_CTYPE=C.UTF-8 LC_TIME=C.UTF-8 LC_NAME=C.UTF-8"},
		{glibc, "LANG=de_DE.UTF-8 LC_TIME=fr_FR.UTF-8 LC_NAME=ca_ES.UTF-8@valencia LC_ALL=C LC_CTYPE= LC_TERMINAL=iTerm2", ""},
		{glibc, "LANG=en_US.UTF-8 LOCPATH=/opt/locales", ""},
		{musl, "LANG=en_US.UTF-8", ""},
	} {
		env := strings.Fields(c.given)
		if replaceMissingLocales(env, c.root); c.want == "" {
			c.want = c.given
		}
		expect.Equal(t, strings.Join(env, " "), c.want)
	}
}

func FuzzLocaleArchive(f *testing.F) {
	f.Add(localeArchive("de_DE.utf8\x00"))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if archiveHasLocale(bytes.NewReader(archive), "de_DE.utf8") && !bytes.Contains(archive, []byte("de_DE.utf8")) {
			t.Error("found a name that is not there")
		}
	})
}
