package docker

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestAContainerKeepsItsOwnCertificatesAndVariables(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	expect.OK(t, os.WriteFile(outside+"/bundle", []byte("sandbox's\n"), 0o644))
	expect.OK(t, os.WriteFile(outside+"/private", []byte("private\n"), 0o644))
	expect.OK(t, os.MkdirAll(root+"/etc/ssl/certs", 0o755))
	expect.OK(t, os.WriteFile(root+"/own", []byte("image's"), 0o644))
	expect.OK(t, os.Symlink("/own", root+"/etc/ssl/certs/ca-certificates.crt"))
	expect.OK(t, os.Symlink(outside+"/private", root+"/etc/wgetrc"))

	own := []string{"GOPROXY=off", "JAVA_HOME=/missing"}
	files, offered := Shared{Env: []string{"GOPROXY=mirror", "GO=1"}, Bundle: outside + "/bundle"}.forContainer(root, own)
	expect.Equal(t, string(files["ca-certificates.crt"]), "sandbox's\nimage's\n")
	expect.Equal(t, strings.TrimSpace(string(files["wgetrc"])), "ca_certificate = "+Bundle)
	env := withDefaults(own, offered)
	if slices.Contains(env, "GOPROXY=mirror") || !slices.Contains(env, "GO=1") || strings.Contains(strings.Join(env, " "), "trustStore") {
		t.Error(env)
	}
}
