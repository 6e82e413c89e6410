package debian_test

import (
	"archive/tar"
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/ulikunitz/xz"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/download"
	"github.com/sandbox/sandbox/internal/images/rootfs"
)

type files = expect.Files

// through returns text as an encoder writes it.
func through(text string, encoder func(io.Writer) (io.WriteCloser, error)) string {
	var out strings.Builder
	w := expect.Must(encoder(&out))
	expect.Must(io.WriteString(w, text))
	expect.Must(0, w.Close())
	return out.String()
}

func compress(text string) string {
	return through(text, func(w io.Writer) (io.WriteCloser, error) { return xz.WriterConfig{DictCap: 4096}.NewWriter(w) })
}

func newKey() *openpgp.Entity {
	return expect.Must(openpgp.NewEntity("Archive", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))
}

func sign(key *openpgp.Entity, text string) string {
	return through(text, func(w io.Writer) (io.WriteCloser, error) { return clearsign.Encode(w, key.PrivateKey, nil) })
}

func keyring(key *openpgp.Entity) string {
	var raw strings.Builder
	expect.Must(0, key.Serialize(&raw))
	return through(raw.String(), func(w io.Writer) (io.WriteCloser, error) { return armor.Encode(w, openpgp.PublicKeyType, nil) })
}

func deb(control, data files) string {
	member := func(name, text string) string {
		return fmt.Sprintf("%-16s%-12d%-6d%-6d%-8d%-10d`\n%s%s", name, 0, 0, 0, 644, len(text), text, "\n"[:len(text)%2])
	}
	tarball := func(tree files) string {
		var b bytes.Buffer
		w := tar.NewWriter(&b)
		expect.Must(0, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "./"}))
		for _, name := range slices.Sorted(maps.Keys(tree)) {
			// A name that ends in a slash makes a directory.
			expect.Must(0, w.WriteHeader(&tar.Header{Name: "./" + name, Size: int64(len(tree[name])), Mode: 0o755}))
			expect.Must(io.WriteString(w, tree[name]))
		}
		expect.Must(0, w.Close())
		return compress(b.String())
	}
	return "!<arch>\n" + member("debian-binary", "2.0\n") + member("control.tar.xz", tarball(control)) + member("data.tar.xz", tarball(data))
}

func pull(t *testing.T, a debian.Archive, mirrors ...string) (string, error) {
	release, err := a.Release(t.Context(), debian.Source{Suite: debian.Suite, Mirrors: mirrors})
	if err != nil {
		return "", err
	}
	expect.Equal(t, release.Version, "13.1")
	index, err := a.Index(t.Context(), release)
	if err != nil {
		return "", err
	}
	return a.Fetch(t.Context(), expect.Must(index.Package("g++")), func(int64) {})
}

func TestTheChainOfTrust(t *testing.T) {
	const (
		releasePath       = "dists/trixie/InRelease"
		indexPath         = "dists/trixie/main/binary-" + debian.Arch + "/Packages.xz"
		debPath           = "pool/g++.deb"
		withUntrustedHint = "not to be trusted"
	)
	key, content := newKey(), "a package"
	index := compress(fmt.Sprintf("Package: g++\nFilename: %s\nSize: %d\nSHA256: %x\n", debPath, len(content), sha256.Sum256([]byte(content))))
	release := fmt.Sprintf("Version: 13.1\nCodename: trixie\nValid-Until: Sat, 01 Jan 2800 00:00:00 UTC\nSHA256:\n %x %d main/binary-"+debian.Arch+"/Packages.xz\n",
		sha256.Sum256([]byte(index)), len(index))
	signed := sign(key, release)
	resigned := func(from, to string) files {
		return files{releasePath: sign(key, strings.Replace(release, from, to, 1))}
	}
	for name, c := range map[string]struct {
		changed   files
		err, hint string
		kept      int
	}{
		"sound":                  {nil, "", "", 2},
		"text around the signed": {files{releasePath: "Version: 6\n\n" + signed + "\nVersion: 6\n"}, "", "", 2},
		"unsigned":               {files{releasePath: release}, "it is not signed", withUntrustedHint, 0},
		"another's signature":    {files{releasePath: sign(newKey(), release)}, "signature is not Debian's", withUntrustedHint, 0},
		"tampered release":       {files{releasePath: strings.Replace(signed, "13.1", "13.2", 1)}, "signature is not Debian's", withUntrustedHint, 0},
		"wrong codename":         {resigned("trixie", "sid"), `it is for "sid"`, withUntrustedHint, 0},
		"expired":                {resigned("2800", "2000"), "expired on 2000-01-01", withUntrustedHint, 0},
		"no index":               {resigned(debian.Arch, "s390x"), "does not list", withUntrustedHint, 0},
		"tampered index":         {files{indexPath: compress("Package: evil\n")}, "Packages.xz: its SHA-256 is wrong", withUntrustedHint, 0},
		"tampered package":       {files{debPath: "A package"}, "g%2b%2b.deb: its SHA-256 is wrong", withUntrustedHint, 1},
		"missing package":        {files{debPath: "-> nowhere"}, "404", "choose a mirror", 1},
	} {
		t.Run(name, func(t *testing.T) {
			mirror := files{releasePath: signed, indexPath: index, debPath: content}
			maps.Copy(mirror, c.changed)
			server := httptest.NewServer(http.FileServer(http.Dir(mirror.Write(t, t.TempDir()))))
			defer server.Close()
			dir := t.TempDir()
			file, err := pull(t, debian.Archive{Keyring: keyring(key), Downloads: download.Client{Dir: dir}}, server.URL)
			expect.Error(t, err, c.err)
			expect.Contains(t, hint.Of(err), c.hint)
			kept := expect.Tree(t, dir)
			maps.DeleteFunc(kept, func(name, text string) bool { return strings.HasSuffix(name, ".part") && text == "" })
			expect.Equal(t, len(kept), c.kept)
			expect.Equal(t, kept[filepath.Base(file)] == content, err == nil)
		})
	}
}

func TestTheKeyringHoldsTheKeysThatItNames(t *testing.T) {
	var prints []string
	for _, key := range expect.Must(openpgp.ReadArmoredKeyRing(strings.NewReader(debian.Keyring))) {
		prints = append(prints, fmt.Sprintf("%X", key.PrimaryKey.Fingerprint))
	}
	slices.Sort(prints)
	expect.Equal(t, prints, []string{"04B54C3CDCA79751B16BC6B5225629DF75B188BD", "41587F7DB8C774BCCF131416762F67A0B2C39DE4", "5E04A1E3223A19A20706E20F9904613D4CCE68C6"})
}

func TestTheDatabaseIsDpkgs(t *testing.T) {
	const common = "Version: 1\nArchitecture: " + debian.Arch + "\nMaintainer: me\nDescription: short\n long\n"
	debs := files{
		"tool": deb(files{
			"control": "Package: tool\n" + common, "conffiles": "/etc/tool\nremove-on-upgrade /etc/old\n",
			"triggers": "# why\ninterest-noawait /usr/share/man\ninterest rebuild\nactivate other\n",
		}, files{"etc/tool": "setting", "doc": "long"}),
		"lib": deb(files{"control": "Package: lib\nMulti-Arch: same\n" + common}, files{"lib.so": "code"}),
	}
	dir, tree := debs.Write(t, t.TempDir()), expect.Must(rootfs.New(t.TempDir()))
	defer tree.Close()
	u := debian.Unpacker{Tree: tree, Omit: func(name string) bool { return name == "/doc" }}
	for name := range debs {
		expect.OK(t, u.Unpack(filepath.Join(dir, name)))
	}
	expect.OK(t, u.Finish())
	got := files{}
	for _, name := range tree.Files() {
		got[name] = string(expect.Must(io.ReadAll(expect.Must(tree.Open(name)))))
	}
	for name, want := range (files{
		"/lib.so": "code", "/doc": "", "/var/lib/dpkg/triggers/File": "/usr/share/man tool/noawait\n", "/var/lib/dpkg/triggers/rebuild": "tool\n",
		"/var/lib/dpkg/info/tool.list": "/.\n/doc\n/etc/tool\n", "/var/lib/dpkg/info/lib:" + debian.Arch + ".list": "/.\n/lib.so\n",
		"/var/lib/dpkg/status": "Package: lib\nMulti-Arch: same\n" + common + "Status: install ok unpacked\n\n" +
			"Package: tool\n" + common + fmt.Sprintf("Status: install ok unpacked\nConffiles:\n /etc/tool %x\n", md5.Sum([]byte("setting"))),
	}) {
		expect.Equal(t, got[name], want)
	}

	// Hosts of other distributions make do with the exact text above.
	if query, err := exec.LookPath("dpkg-query"); err == nil {
		admin := "--admindir=" + got.Write(t, t.TempDir()) + "/var/lib/dpkg"
		for args, want := range map[string]string{
			"-W -f ${binary:Package}=${db:Status-Status},": "lib:" + debian.Arch + "=unpacked,tool=unpacked,",
			"-S /lib.so": "lib:" + debian.Arch + ": /lib.so\n",
		} {
			out, _ := exec.Command(query, append([]string{admin}, strings.Fields(args)...)...).CombinedOutput()
			expect.Equal(t, string(out), want)
		}
	}
}
