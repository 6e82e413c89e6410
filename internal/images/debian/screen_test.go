package debian_test

import (
	"archive/tar"
	"os"
	"path/filepath"
	"testing"

	"github.com/erofs/go-erofs"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/rootfs"
)

func screenOfASystem(t *testing.T) *debian.Screen {
	image := filepath.Join(t.TempDir(), "image")
	expect.OK(t, rootfs.Build(t.Context(), image, t.TempDir(), func(tree *rootfs.Tree) error {
		expect.OK(t, tree.Add(&tar.Header{Typeflag: tar.TypeSymlink, Name: "/lib", Linkname: "usr/lib"}, nil))
		expect.OK(t, tree.EnsureDir("/private", 0o700))
		return tree.WriteFile("/usr/taken", nil, 0o755)
	}))
	layer := expect.Must(os.Open(image))
	defer layer.Close()
	database := files{
		"/var/lib/dpkg/status":        "Package: old\nStatus: deinstall ok config-files\n",
		"/var/lib/dpkg/diversions":    "/diverted\n/diverted.real\nother\n",
		"/var/lib/dpkg/statoverride":  "root root 4755 /overridden\n",
		"/var/lib/dpkg/triggers/File": "/fonts fontconfig/noawait\n",
	}
	screen := debian.NewScreen(func(name string) []byte { return []byte(database[name]) })
	expect.OK(t, screen.AddLayer(expect.Must(erofs.Open(layer))))
	return screen
}

func TestTheScreenLeavesToAptWhatTouchesTheSystem(t *testing.T) {
	screen, plain := screenOfASystem(t), files{"control": "Package: new\n", "postinst": "true"}
	admits := func(control, data files) bool {
		return expect.Must(screen.Admit(files{"deb": deb(control, data)}.Write(t, t.TempDir()) + "/deb"))
	}
	expect.Equal(t, admits(plain, files{"usr/": "", "usr/new/": "", "usr/new/first": "1"}), true)
	for why, data := range map[string]files{
		"a file of the system":       {"usr/": "", "usr/taken": "1"},
		"a file of the last package": {"usr/": "", "usr/new/": "", "usr/new/first": "1"},
		"a directory that is a link": {"lib/": "", "lib/x": "1"},
		"a parent that is unlisted":  {"lib/x": "1"},
		"a directory's other mode":   {"private/": ""},
		"a diversion":                {"diverted": "1"},
		"an override":                {"overridden": "1"},
		"a trigger":                  {"fonts/": "", "fonts/x": "1"},
	} {
		if data["free"] = "1"; admits(plain, data) {
			t.Errorf("it took a package despite %s", why)
		}
	}
	for _, control := range []files{
		{"control": "Package: old\n"}, {"control": "Package: new\nPre-Depends: old\n"}, {"control": "Package: new\n", "preinst": "true"},
	} {
		if admits(control, files{"free": "1"}) {
			t.Errorf("it took %v", control)
		}
	}
	expect.Equal(t, admits(plain, files{"free": "1", "usr/": "", "usr/new/": "", "usr/new/second": "1"}), true)
	expect.Equal(t, []bool{screen.IsBelow("./usr/taken"), screen.IsBelow("/free")}, []bool{true, false})
}

func TestHasConflict(t *testing.T) {
	const status = "Package: old\nStatus: install ok installed\nVersion: 2\nProvides: mta, api (= 5)\nConflicts: mta, enemy\n\n" +
		"Package: gone\nStatus: deinstall ok config-files\nVersion: 1\n"
	for fields, want := range map[string]bool{
		"Conflicts: old": true, "Breaks: other, old (<< 3)": true, "Conflicts: mta": true, "Breaks: api (<< 6)": true, "Provides: enemy": true,
		"Depends: old": false, "Breaks: old (<< 2)": false, "Breaks: mta (<< 9), api (<< 5)": false, "Conflicts: gone, new, old:mips": false,
	} {
		index := debian.ParseIndex([]byte("Package: new\nVersion: 1\n" + fields))
		if index.HasConflict([]byte(status), []debian.Package{{Name: "new"}}) != want {
			t.Errorf("%s: want %t", fields, want)
		}
	}
}
