// Bench measures the real binary on real VMs, and prints the table in
// docs/performance.md. Each figure is a ratio to a baseline that is measured in
// turns with it, so that the machine and its load cancel out.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime"
	"strings"

	"github.com/sandbox/sandbox/internal/guest"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/test/rig"
)

func main() {
	if guest.IsInit() {
		log.Fatal(rawGuest())
	}
	if len(os.Args) == 2 && os.Args[1] == siteRole {
		log.Fatal(http.ListenAndServe(guestSite, site(nil)))
	}
	nested := flag.Bool("nested", false, "this host is itself emulated, and has no Go or network: do less")
	only := flag.String("only", "", "run only these groups: any of commands,jobs,serve,stream,network,starts,install,saves,many,workspace,folders,desktop,mcp,tools,browser,first")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*nested, *only); err != nil {
		log.Fatal(err, "\n", hint.Detail(err))
	}
}

func run(nested bool, only string) error {
	ctx := context.Background()
	if os.Getenv("SANDBOX_DRIVER") == "" && vm.CheckKVM() == nil {
		_ = os.Setenv("SANDBOX_DRIVER", spec.Firecracker)
	}
	r, err := rig.New(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	// Beside the cache, as a user's home is.
	dir, err := os.MkdirTemp(r.Cache.Dir, "bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Printf("%s; %d cores of %s\n\n", describe(r.DriverName, nested), runtime.NumCPU(), cpuModel())
	fmt.Println("| Figure | Measured | Baseline | Ratio | Target |\n|---|---|---|---|---|")
	for _, group := range []struct {
		name    string
		measure func(*bench, context.Context)
	}{
		{"commands", (*bench).commands}, {"stream", (*bench).stream}, {"network", (*bench).network}, {"starts", (*bench).starts},
		{"install", (*bench).install}, {"jobs", (*bench).jobs}, {"serve", (*bench).serve},
		{"saves", (*bench).saves}, {"many", (*bench).many}, {"workspace", (*bench).workspace}, {"desktop", (*bench).desktop},
		{"folders", (*bench).folders}, {"mcp", (*bench).mcp}, {"tools", (*bench).tools}, {"browser", (*bench).browser}, {"first", (*bench).firstRun},
	} {
		if only != "" && !strings.Contains(only, group.name) || nested && (group.name == "first" || group.name == "browser") {
			continue
		}
		b := &bench{Rig: r, dir: dir + "/" + group.name, nested: nested}
		if b.err = os.Mkdir(b.dir, 0o700); b.err == nil {
			group.measure(b, ctx)
		}
		_ = b.command("down", "--all").Run()
		if b.err != nil {
			return b.err
		}
	}
	return nil
}

func describe(driver string, nested bool) string {
	switch {
	case driver == spec.QEMU:
		return "QEMU, emulated"
	case nested:
		return "Firecracker, nested in an emulated VM"
	default:
		return "Firecracker on KVM"
	}
}

func cpuModel() string {
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	_, model, _ := strings.Cut(string(cpuinfo), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	return model
}
