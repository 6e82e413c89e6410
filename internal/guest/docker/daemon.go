// Package docker has the guest's settings for dockerd, and the roles that stand before it and before runc.
package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strconv"
	"syscall"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// DaemonRole executes dockerd, with the listening socket that it has as descriptor 3.
	DaemonRole = "--docker-daemon"

	// RunDir has the files that this package writes.
	RunDir = "/run/sandbox/docker"
	// DataDir has the images, containers and volumes.
	DataDir = "/var/lib/docker"
	// Socket is where clients find the daemon.
	Socket     = "/run/docker.sock"
	configFile = RunDir + "/daemon.json"
	// usersConfig overrides ours, key by key.
	usersConfig = "/etc/docker/daemon.json"
)

// Daemon is the main function of DaemonRole. Only this process knows the PID that dockerd looks for.
func Daemon() int {
	env := append(os.Environ(), "LISTEN_FDS=1", "LISTEN_PID="+strconv.Itoa(os.Getpid()))
	fmt.Fprintln(os.Stderr, syscall.Exec(wire.DockerDir+"/bin/dockerd", []string{"dockerd", "--config-file", configFile}, env))
	return 1
}

// DaemonEnv is the environment of dockerd. It finds the runtime in RunDir before runc itself.
func DaemonEnv() []string {
	return []string{
		"PATH=" + RunDir + ":" + wire.DockerDir + "/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"XTABLES_LIBDIR=" + wire.DockerDir + "/xtables", "HOME=/root",
	}
}

// WriteConfig writes dockerd's settings. Its containers go below the cgroup parent.
func WriteConfig(setup wire.DockerSetup, parent string) error {
	insecure := []string{wire.HostAddr.String() + "/32"}
	for _, mirror := range setup.Mirrors {
		// BuildKit ignores the scheme of a mirror.
		if u, err := url.Parse(mirror); err == nil && u.Scheme == "http" {
			insecure = append(insecure, u.Host)
		}
	}
	type options = map[string]string
	ours, _ := json.Marshal(struct {
		Hosts    []string           `json:"hosts"`
		LogLevel string             `json:"log-level"`
		Parent   string             `json:"cgroup-parent"`
		ExecOpts []string           `json:"exec-opts"`
		MTU      int                `json:"mtu"`
		Networks map[string]options `json:"default-network-opts"`
		Mirrors  []string           `json:"registry-mirrors,omitempty"`
		// A registry on the host's loopback may speak plain HTTP, as it could for the host's Docker.
		Insecure []string `json:"insecure-registries"`
	}{
		[]string{"fd://"}, "warn", parent, []string{"native.cgroupdriver=cgroupfs"},
		wire.MTU, map[string]options{"bridge": {"com.docker.network.driver.mtu": strconv.Itoa(wire.MTU)}},
		setup.Mirrors, insecure,
	})
	var config map[string]json.RawMessage
	_ = json.Unmarshal(ours, &config)
	users, err := os.ReadFile(usersConfig)
	if err == nil && len(users) > 0 {
		err = json.Unmarshal(users, &config)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", usersConfig, err)
	}
	text, _ := json.Marshal(config)
	return os.WriteFile(configFile, text, 0o644)
}
