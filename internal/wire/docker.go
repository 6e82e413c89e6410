package wire

// DockerDir is where a guest has the read-only disk with Docker: programs in bin, and the extensions of iptables in xtables.
const DockerDir = "/opt/sandbox/docker"

// DockerSetup has a guest run Docker.
type DockerSetup struct {
	// Env is added to that of each container, unless it has those variables.
	Env []string `json:"env"`
	// Mirrors stand in for Docker's own registry.
	Mirrors []string `json:"mirrors"`
}
