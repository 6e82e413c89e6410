package devcontainer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

// The other services of a Compose project run in the guest's Docker. One that shared a network
// namespace with the devcontainer gets the guest's. The rest keep their networks, and the guest
// finds them by name in /etc/hosts.

// overrideFile has the changes that this takes.
const overrideFile = "/run/sandbox-devcontainer.yaml"

// chooseCompanions takes the services that are asked for, or else all without a profile, and those that they need.
func (all *composition) chooseCompanions(asked []string) error {
	queue := append([]string{all.own}, asked...)
	for name, s := range all.services {
		if len(asked) == 0 && len(s.Profiles) == 0 {
			queue = append(queue, name)
		}
	}
	chosen := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if all.services[name] == nil {
			return hint.With(fmt.Errorf("the Compose files have no service %.80q", name), "add its file to dockerComposeFile")
		}
		if !chosen[name] {
			chosen[name], queue = true, slices.AppendSeq(queue, maps.Keys(all.services[name].DependsOn))
			if owner := all.networkOwner(name); owner != name {
				queue = append(queue, owner)
			}
		}
	}
	delete(chosen, all.own)
	all.companions = slices.Sorted(maps.Keys(chosen))
	return nil
}

// networkOwner returns the service whose network namespace name is in.
func (all *composition) networkOwner(name string) string {
	if owner, isShared := strings.CutPrefix(all.services[name].NetworkMode, "service:"); isShared {
		return owner
	}
	return name
}

func (all *composition) isOnGuestNetwork(name string) bool {
	return all.networkOwner(name) == all.networkOwner(all.own) || all.services[name].NetworkMode == "host"
}

// forward has a port of a service served at the same port of the guest. It reports whether there is such a service.
func (all *composition) forward(name string, port uint16) bool {
	if all == nil || name != all.own && !slices.Contains(all.companions, name) {
		return false
	}
	isServed := func(p published) bool {
		return strings.HasSuffix(":"+strings.TrimSuffix(string(p), "/tcp"), fmt.Sprintf(":%d:%[1]d", port))
	}
	if owner := all.networkOwner(name); !all.isOnGuestNetwork(name) && !slices.ContainsFunc(all.services[owner].Ports, isServed) {
		all.forwarded[owner] = append(all.forwarded[owner], port)
	}
	return true
}

// localNames returns the names of the services that are at the guest's own addresses.
func (all *composition) localNames() []string {
	return append(slices.DeleteFunc(slices.Clone(all.companions), func(name string) bool { return !all.isOnGuestNetwork(name) }), all.own)
}

func (all *composition) override() string {
	hostsAt := func(address string) (hosts []string) {
		for _, name := range all.localNames() {
			hosts = append(hosts, name+":"+address)
		}
		return hosts
	}
	var text strings.Builder
	text.WriteString("services:\n")
	for _, name := range all.companions {
		// The daemon must not start it at a boot, when the files that it mounts may not have arrived.
		fmt.Fprintf(&text, "  %s:\n    restart: \"no\"\n", readable(name))
		switch {
		case all.isOnGuestNetwork(name):
			fmt.Fprintf(&text, "    network_mode: host\n    networks: !reset []\n    ports: !reset []\n    extra_hosts: %s\n", readable(hostsAt("127.0.0.1")))
		case all.networkOwner(name) == name:
			fmt.Fprintf(&text, "    extra_hosts: %s\n", readable(hostsAt("host-gateway")))
		}
		for i, port := range all.forwarded[name] {
			if i == 0 {
				text.WriteString("    ports:\n")
			}
			fmt.Fprintf(&text, "      - \"127.0.0.1:%d:%[1]d\"\n", port)
		}
	}
	return text.String()
}

// composeFunction defines the shell function compose.
func (all *composition) composeFunction() string {
	args := []string{"--project-name", "devcontainer"}
	for _, file := range append(slices.Clone(all.files), overrideFile) {
		args = append(args, "--file", file)
	}
	return fmt.Sprintf("printf %%s %s >%s\ncompose() { docker compose %s \"$@\"; }\n", quote(all.override()), overrideFile, quote(args...))
}

// hostsScript takes the names of the guest itself, and those of the other services.
const hostsScript = `hosts=$(grep -v '# devcontainer$' /etc/hosts; echo 127.0.0.1 %s '# devcontainer')
for service in %s; do
	for id in $(compose ps --quiet "$service"); do
		for address in $(docker inspect --format '{{range .NetworkSettings.Networks}}{{if .IPAddress}}{{.IPAddress}} {{end}}{{end}}' "$id"); do
			hosts=$(printf '%%s\n%%s %%s # devcontainer' "$hosts" "$address" "$service")
		done
	done
done
echo "$hosts" >/etc/hosts
`

func (all *composition) startSteps() []Step {
	if all == nil || len(all.companions) == 0 {
		return nil
	}
	lines := []string{all.composeFunction() + "compose up --detach --no-deps " + quote(all.companions...)}
	for _, name := range all.companions {
		if all.services[all.own].DependsOn[name].Condition == "service_healthy" {
			lines = append(lines, "compose up --wait --no-deps "+quote(name))
		}
	}
	apart := slices.DeleteFunc(slices.Clone(all.companions), all.isOnGuestNetwork)
	script := strings.Join(append(lines, fmt.Sprintf(hostsScript, quote(all.localNames()...), quote(apart...))), "\n")
	return []Step{{Title: "the services " + strings.Join(all.companions, ", "), Script: script, AsRoot: true}}
}

func (all *composition) stopSteps() []Step {
	if all == nil || len(all.companions) == 0 {
		return nil
	}
	return []Step{{Title: "stop the services", Script: all.composeFunction() + "compose stop", AsRoot: true}}
}
