package debian_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/download"
)

const indexDir = "main/binary-" + debian.Arch

// suite returns the files of a mirror that has these packages, each as NAME=VERSION, and the name of its index by hash.
func suite(key *openpgp.Entity, name string, packages ...string) (mirror files, byHash string) {
	var entries strings.Builder
	mirror = files{}
	for _, p := range packages {
		pkg, version, _ := strings.Cut(p, "=")
		content := p + " of " + name
		mirror["pool/"+p] = content
		fmt.Fprintf(&entries, "Package: %s\nVersion: %s\nFilename: pool/%s\nSize: %d\nSHA256: %x\n\n", pkg, version, p, len(content), sha256.Sum256([]byte(content)))
	}
	dist, index := "dists/"+name+"/", compress(entries.String())
	sum := sha256.Sum256([]byte(index))
	byHash = fmt.Sprintf("%s%s/by-hash/SHA256/%x", dist, indexDir, sum)
	mirror[byHash], mirror[dist+indexDir+"/Packages.xz"] = index, index
	mirror[dist+"InRelease"] = sign(key, fmt.Sprintf("Version: 13.1\nCodename: %s\nAcquire-By-Hash: yes\nSHA256:\n %x %d %s/Packages.xz\n", name, sum, len(index), indexDir))
	return mirror, byHash
}

func serve(t *testing.T, mirror files) string {
	server := httptest.NewServer(http.FileServer(http.Dir(mirror.Write(t, t.TempDir()))))
	t.Cleanup(server.Close)
	return server.URL
}

func newArchive(t *testing.T, key *openpgp.Entity) debian.Archive {
	return debian.Archive{Keyring: keyring(key), Downloads: download.Client{Dir: t.TempDir()}}
}

func TestEachPackageComesFromTheSuiteWithItsNewestVersion(t *testing.T) {
	key := newKey()
	a := newArchive(t, key)
	release := func(name string, packages ...string) debian.Release {
		mirror, _ := suite(key, name, packages...)
		return expect.Must(a.Release(t.Context(), debian.Source{Suite: name, Mirrors: []string{serve(t, mirror)}}))
	}
	index := expect.Must(a.Index(t.Context(), release(debian.Suite, "fixed=1", "overtaken=10", "plain=1"), release(debian.SecuritySuite, "fixed=1+u1", "overtaken=9", "new=1")))
	for name, want := range map[string]string{
		"fixed": "fixed=1+u1 of trixie-security", "new": "new=1 of trixie-security", "overtaken": "overtaken=10 of trixie", "plain": "plain=1 of trixie",
	} {
		file := expect.Must(a.Fetch(t.Context(), expect.Must(index.Package(name)), func(int64) {}))
		expect.Equal(t, string(expect.Must(os.ReadFile(file))), want)
	}
}

func TestAPullGetsPastAFaultyMirror(t *testing.T) {
	const byName = "dists/trixie/" + indexDir + "/Packages.xz"
	key := newKey()
	sound, byHash := suite(key, debian.Suite, "g++=1")
	for name, c := range map[string]struct {
		spoil       func(files)
		needsSecond bool
	}{
		"a stale index":  {func(m files) { m[byName] = compress("Package: old\n") }, false},
		"no by-hash":     {func(m files) { delete(m, byHash) }, false},
		"no index":       {func(m files) { delete(m, byHash); delete(m, byName) }, true},
		"empty":          {func(m files) { clear(m) }, true},
		"unsigned":       {func(m files) { m["dists/trixie/InRelease"] = "Log in to this network" }, true},
		"a lost package": {func(m files) { delete(m, "pool/g++=1") }, true},
		"a bad package":  {func(m files) { m["pool/g++=1"] = "other" }, true},
	} {
		t.Run(name, func(t *testing.T) {
			faulty, _ := suite(key, debian.Suite, "g++=1")
			c.spoil(faulty)
			first := serve(t, faulty)
			_, err := pull(t, newArchive(t, key), first)
			expect.Equal(t, err != nil, c.needsSecond)
			file, err := pull(t, newArchive(t, key), first, serve(t, sound))
			expect.OK(t, err)
			expect.Equal(t, string(expect.Must(os.ReadFile(file))), "g++=1 of trixie")
		})
	}
}

func TestAnOutageOfTheSecuritySuiteStopsAnUpdate(t *testing.T) {
	for status, isAbsent := range map[int]bool{http.StatusNotFound: true, http.StatusBadGateway: false, http.StatusOK: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(server.Close)
		_, guessed := sources(t, t.TempDir(), map[string]string{debian.MirrorVariable: server.URL})
		_, named := sources(t, t.TempDir(), map[string]string{debian.SecurityMirrorVariable: server.URL})
		_, err := newArchive(t, newKey()).Release(t.Context(), guessed)
		expect.Error(t, err, "InRelease")
		expect.Equal(t, guessed.MayBeLeftOut(err, false), true)
		expect.Equal(t, guessed.MayBeLeftOut(err, true), isAbsent)
		expect.Equal(t, named.MayBeLeftOut(err, false), false)
	}
}
