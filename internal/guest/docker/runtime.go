package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandbox/sandbox/internal/guest/javatrust"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// RuntimeRole is followed by the name of a script, and the arguments of runc. Containers and
	// the steps of builds both pass through it, and get the sandbox's certificates and mirrors.
	RuntimeRole = "--docker-runtime"
	// RuntimeScript is what dockerd takes for runc.
	RuntimeScript = RunDir + "/runc"

	sharedFile = RunDir + "/shared.json"
	// trustDir is where a container has the certificates. Anywhere but in /dev, the
	// mount would leave a trace in a built image, or keep a package from being installed.
	trustDir = "/dev/.sandbox"
	// Bundle is the container's path for them.
	Bundle = trustDir + "/ca-certificates.crt"
)

// Shared is what every container is given.
type Shared struct {
	Env []string `json:"env"`
	// Bundle is the guest's file with all that it trusts, and Added are those certificates that the sandbox has put there.
	Bundle string   `json:"bundle"`
	Added  [][]byte `json:"added"`
}

// Share holds for the containers that start from now on.
func Share(s Shared) error {
	text, _ := json.Marshal(s)
	if err := os.WriteFile(sharedFile+".new", text, 0o644); err != nil {
		return err
	}
	return os.Rename(sharedFile+".new", sharedFile)
}

// Runtime is the main function of RuntimeRole.
func Runtime(args []string) int {
	var err error
	if bundle := valueOf("--bundle", args); bundle != "" {
		err = prepareContainer(bundle)
	} else if file := valueOf("--process", args); file != "" {
		err = prepareExec(file, args[len(args)-1])
	}
	if err == nil {
		err = syscall.Exec(wire.DockerDir+"/bin/runc", append([]string{"runc"}, args...), os.Environ())
	}
	fmt.Fprintln(os.Stderr, "sandbox:", err)
	return 1
}

func valueOf(flag string, args []string) string {
	if at := slices.Index(args, flag); at >= 0 && at+1 < len(args) {
		return args[at+1]
	}
	return ""
}

func prepareContainer(bundle string) error {
	var shared Shared
	var config specs.Spec
	file, dir := path.Join(bundle, "config.json"), path.Join(bundle, "sandbox")
	if err := errors.Join(readJSON(sharedFile, &shared), readJSON(file, &config), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	root := config.Root.Path
	if !path.IsAbs(root) {
		root = path.Join(bundle, root)
	}
	files, env := shared.forContainer(root, config.Process.Env)
	for name, content := range files {
		if err := os.WriteFile(path.Join(dir, name), content, 0o644); err != nil {
			return err
		}
	}
	config.Mounts = append(config.Mounts, specs.Mount{Destination: trustDir, Type: "bind", Source: dir, Options: []string{"bind", "ro"}})
	config.Process.Env = withDefaults(config.Process.Env, env)
	return errors.Join(writeJSON(path.Join(dir, envFile), env), writeJSON(file, config))
}

// envFile has the variables that a container was offered.
const envFile = "env.json"

// prepareExec gives them to a further process. containerd keeps the bundles of Docker's containers by their IDs.
func prepareExec(file, container string) error {
	var process specs.Process
	var env []string
	if readJSON(path.Join("/run/docker/containerd/daemon/io.containerd.runtime.v2.task/moby", container, "sandbox", envFile), &env) != nil {
		return nil
	}
	if err := readJSON(file, &process); err != nil {
		return err
	}
	process.Env = withDefaults(process.Env, env)
	return writeJSON(file, process)
}

// forContainer returns the files for trustDir, and the variables that point to them. The certificates of the image still count.
func (s Shared) forContainer(root string, own []string) (files map[string][]byte, env []string) {
	read := func(name string) []byte {
		name, _ = securejoin.SecureJoin(root, name)
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			return nil
		}
		content, _ := os.ReadFile(name)
		return content
	}
	bundle, _ := os.ReadFile(s.Bundle)
	files = map[string][]byte{
		path.Base(Bundle): slices.Concat(bundle, read("/etc/ssl/certs/ca-certificates.crt"), []byte("\n"), read("/etc/pki/tls/certs/ca-bundle.crt")),
		"apt.conf":        fmt.Appendf(nil, "Acquire::https::CAInfo %q;\n", Bundle),
		"wgetrc":          fmt.Appendf(read("/etc/wgetrc"), "\nca_certificate = %s\n", Bundle),
	}
	env = append(slices.Clone(s.Env), "GIT_SSL_CAINFO="+Bundle, "APT_CONFIG="+trustDir+"/apt.conf", "SYSTEM_WGETRC="+trustDir+"/wgetrc")
	for _, entry := range own {
		if home, ok := strings.CutPrefix(entry, "JAVA_HOME="); ok {
			stores := [][]byte{read(home + "/lib/security/cacerts"), read(home + "/jre/lib/security/cacerts")}
			if store, _ := javatrust.Update(slices.MaxFunc(stores, func(a, b []byte) int { return len(a) - len(b) }), s.Added); store != nil {
				files["cacerts"], env = store, append(env, "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore="+trustDir+"/cacerts")
			}
		}
	}
	return files, env
}

// withDefaults adds to env those of defaults that it does not set.
func withDefaults(env, defaults []string) []string {
	for _, entry := range defaults {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, name+"=") }) {
			env = append(env, entry)
		}
	}
	return env
}

func readJSON[T any](file string, v *T) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, v)
}

func writeJSON[T any](file string, v T) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o644)
}
