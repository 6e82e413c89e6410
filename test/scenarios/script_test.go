package scenarios

import (
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sandbox/sandbox/internal/expect"
)

// Scripts in testdata/wide owe nothing to the driver, or need programs that the
// nested host of test/firecracker.sh lacks, so it is given only the others.
func TestScripts(t *testing.T) {
	core, _ := filepath.Glob("testdata/*.txt")
	wide, _ := filepath.Glob("testdata/wide/*.txt")
	runScripts(t, append(core, wide...))
}

func runScripts(t *testing.T, files []string) {
	testscript.Run(t, testscript.Params{
		Files: files,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, environment(env.WorkDir)...)
			env.Defer(func() {
				if err := tidy(env.WorkDir); err != nil {
					env.T().Fatal(err)
				}
			})
			return fitHost(env.WorkDir)
		},
		// CI must not skip, so there each holds, and the script says what is wrong.
		Condition: func(name string) (bool, error) {
			if program, ok := strings.CutPrefix(name, "has:"); ok {
				_, err := exec.LookPath(program)
				return os.Getenv("CI") != "" || err == nil, nil
			}
			if name == "fuse" { // even CI may lack it
				return canMountFUSE(), nil
			}
			if name != "userns" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return os.Getenv("CI") != "" || exec.Command("unshare", "--user", "--map-root-user", "--mount", "true").Run() == nil, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"sandbox":       sandboxCmd,
			"converse":      converseCmd,
			"exits":         exitsCmd,
			"eventually":    eventuallyCmd,
			"field":         fieldCmd,
			"processes":     processesCmd,
			"private-cache": privateCacheCmd,
			"pixel":         pixelCmd,
			"serve":         serveCmd,
			"host-npm":      hostNpmCmd,
			"host-pip":      hostPipCmd,
			"site":          siteCmd,
			"internet":      internetCmd,
			"subscription":  subscriptionCmd,
			"shop":          shopCmd,
			"hold-open":     holdOpenCmd,
			"free-port":     freePortCmd,
			"registry":      registryCmd(t),
			"docker-hub":    dockerHubCmd(t),
			"tunnel":        tunnelCmd,
			"debian-mirror": debianMirrorCmd,
			"s3":            s3Cmd(t),
			"build-cgo":     buildCgoCmd,
			"example":       exampleCmd,
			"tab":           tabCmd,
			"no-holes":      mountWithoutHolesCmd,
		},
	})
}

// sandbox ARG... is short for exec sandbox ARG...
func sandboxCmd(ts *testscript.TestScript, neg bool, args []string) {
	if err := ts.Exec("sandbox", args...); neg != (err != nil) {
		ts.Fatalf("unexpected outcome: %v", err)
	}
}

// exits STATUS COMMAND... wants exactly that status.
func exitsCmd(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// eventually COMMAND... repeats it until it succeeds, or with ! until it fails.
func eventuallyCmd(ts *testscript.TestScript, neg bool, args []string) {
	if !eventually(func() bool { return neg == (ts.Exec(args[0], args[1:]...) != nil) }) {
		ts.Fatalf("it never did")
	}
}

// field KEY VARIABLE takes a number from the JSON object on stdout.
func fieldCmd(ts *testscript.TestScript, _ bool, args []string) {
	var object map[string]json.RawMessage
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &object))
	_, err := strconv.Atoi(string(object[args[0]]))
	ts.Check(err)
	ts.Setenv(args[1], string(object[args[0]]))
}

// processes N waits until the script has so many supervisors and VMMs.
func processesCmd(ts *testscript.TestScript, _ bool, args []string) {
	if !eventually(func() bool { return strconv.Itoa(len(processes(ts.Getenv("WORK")))) == args[0] }) {
		ts.Fatalf("there are %v", processes(ts.Getenv("WORK")))
	}
}

// pixel FILE X Y PATTERN matches a pixel of a PNG, written as #rrggbb.
func pixelCmd(ts *testscript.TestScript, _ bool, args []string) {
	image, err := png.Decode(strings.NewReader(ts.ReadFile(args[0])))
	ts.Check(err)
	r, g, b, _ := image.At(expect.Must(strconv.Atoi(args[1])), expect.Must(strconv.Atoi(args[2]))).RGBA()
	if colour := fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8); !regexp.MustCompile(args[3]).MatchString(colour) {
		ts.Fatalf("it is %s", colour)
	}
}

// private-cache [-copy] gives the script a cache that it may change, though
// without -copy not in place: the files are the real cache's.
func privateCacheCmd(ts *testscript.TestScript, _ bool, args []string) {
	cache := ts.MkAbs("cache")
	ts.Check(os.MkdirAll(filepath.Join(cache, "refs"), 0o755))
	for _, name := range []string{bench.Kernel.Name, bench.Image.Name, bench.BlankDisk.Name, bench.DriverName} {
		a, err := bench.Cache.Current(name)
		if err != nil && name == bench.DriverName {
			continue // it is installed
		}
		ts.Check(err)
		tree := filepath.Join(cache, "trees", a.Digest)
		if len(args) > 0 {
			err = os.CopyFS(tree, os.DirFS(a.Dir))
		} else {
			_, err = a.Pin(tree, ts.MkAbs("copies"))
		}
		ts.Check(errors.Join(err, os.Symlink("../trees/"+a.Digest, filepath.Join(cache, "refs", name))))
	}
	ts.Setenv("SANDBOX_CACHE", cache)
}

// serve DIR VARIABLE serves files on loopback.
func serveCmd(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(http.FileServer(http.Dir(ts.MkAbs(args[0]))))
	ts.Defer(server.Close)
	ts.Setenv(args[1], server.URL)
}

// build-cgo builds sandbox-cgo as `go install` does where there is a C compiler.
func buildCgoCmd(ts *testscript.TestScript, _ bool, _ []string) {
	binary, err := bench.Build(context.Background(), "sandbox-cgo", cgoSettings()...)
	ts.Check(err)
	f, err := elf.Open(binary)
	ts.Check(err)
	defer f.Close()
	if f.Section(".interp") == nil {
		ts.Fatalf("%s is static", binary)
	}
}

// cgoSettings makes do without a C compiler by asking for a binary that at
// least needs the host's loader.
func cgoSettings() []string {
	if out, _ := exec.Command("go", "env", "CC").Output(); len(out) > 0 {
		if _, err := exec.LookPath(strings.TrimSpace(string(out))); err == nil {
			return []string{"CGO_ENABLED=1"}
		}
	}
	return []string{"CGO_ENABLED=0", "GOFLAGS=-buildmode=pie"}
}
