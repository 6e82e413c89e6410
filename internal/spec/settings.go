// Package spec is the data that describes a sandbox: its settings, and what
// declares a secret, a tool, a browser, a port or a mount. It reads no file and
// starts nothing, so any package may import it.
package spec

import "github.com/sandbox/sandbox/internal/policy"

// Settings shape a sandbox. A zero field is not set. Each field has one row in
// Table, and its JSON is stored and shown by `status --json`.
type Settings struct {
	Profile string `json:"profile,omitempty"`
	CPUs    int    `json:"cpus,omitempty"`
	RAM     Size   `json:"ram_bytes,omitempty"`
	Disk    Size   `json:"disk_bytes,omitempty"`
	Driver  string `json:"driver,omitempty"`
	// Idle is the seconds of idleness after which the sandbox suspends itself, or Never.
	Idle    int     `json:"idle_seconds,omitempty"`
	Network Network `json:"network,omitzero"`
	// Agent names a harness's preset, or is NoAgent.
	Agent string `json:"agent,omitempty"`
	// Image is a container image that takes the place of Profile.
	Image string `json:"image,omitempty"`
	// Init is the guest's PID 1. A desktop's is always Systemd.
	Init string `json:"init,omitempty"`
	// Sync says when the project's changes are sent.
	Sync string `json:"sync,omitempty"`
	// Kernel is the folder of the user's own kernel.
	Kernel string `json:"kernel,omitempty"`
	// Docker is nil if it is not set.
	Docker *bool `json:"docker,omitempty"`
	// Env holds for every command.
	Env []Choice[Variable] `json:"env,omitempty"`
}

// The values of the settings that take a word.
const (
	Headless = "headless"
	Desktop  = "desktop"
	// These are what the SDKs of E2B's code interpreter and desktop expect.
	E2BInterpreter = "e2b-interpreter"
	E2BDesktop     = "e2b-desktop"

	OwnInit = "sandbox"
	Systemd = "systemd"

	Auto        = "auto"
	Firecracker = "firecracker"
	QEMU        = "qemu"

	SyncAuto   = "auto"
	SyncWatch  = "watch"
	SyncManual = "manual"

	NoAgent = "none"
)

// Profiles are the names of the built-in images.
var Profiles = []string{Headless, Desktop, E2BInterpreter, E2BDesktop}

// Never is the Idle of a sandbox that stays up.
const Never = -1

const (
	maxCPUs            = 32 // Firecracker's limit
	minRAM, defaultRAM = 256 * MiB, 2 * GiB
	minDisk, maxDisk   = GiB, 4 * TiB
)

// Table describes every setting, in the order in which `status` shows them. The
// command line, the settings files, trust, `status` and `up --restart` all follow it.
var Table = []Setting{{
	Name: "profile", Files: BothFiles, Harmless: true, Change: Reset, Replaces: "image",
	Input: Input{Flag: "profile", Key: "profile", Usage: "the system", Choices: Profiles},
	value: latest[string]{field: func(s *Settings) *string { return &s.Profile }, fallback: Headless},
}, {
	Name: "image", Label: "base", Files: ProjectFile, Change: Reset, Replaces: "profile",
	Input: Input{Flag: "image", Key: "image", Usage: "boot the container image `REF`, or a Dockerfile, OCI layout or archive at ./PATH[:TAG]"},
	value: latest[string]{field: func(s *Settings) *string { return &s.Image }, parse: parseImage},
}, {
	Name: "init", Files: ProjectFile, Harmless: true, Change: Reboot, differs: format("the init %s, not %s"),
	Input: Input{Flag: "init", Key: "init", Usage: "the guest's PID 1", Choices: []string{OwnInit, Systemd}},
	value: latest[string]{field: func(s *Settings) *string { return &s.Init }, fallback: OwnInit},
}, {
	Name: "cpus", Files: BothFiles, Harmless: true, Change: Reboot, differs: format("%s CPUs, not %s"),
	Input: Input{Flag: "cpus", Key: "cpus", Form: Number, Usage: "the `number` of virtual CPUs"},
	value: latest[int]{field: func(s *Settings) *int { return &s.CPUs }, fallback: 2, parse: parseCount, bounds: checkCPUs},
}, {
	Name: "ram", Files: BothFiles, Harmless: true, Change: Reboot, differs: format("%s of RAM, not %s"),
	Input: Input{Flag: "ram", Key: "ram", Usage: "the `size` of its RAM, which is taken from the host only as it is used"},
	value: latest[Size]{field: func(s *Settings) *Size { return &s.RAM }, fallback: defaultRAM, parse: ParseSize, bounds: checkRAM},
}, {
	Name: "disk", Change: Reboot, differs: format("a disk of %s, not %s"),
	Input: Input{Flag: "disk", Usage: "the `size` that its sparse disk can grow to"},
	value: latest[Size]{field: func(s *Settings) *Size { return &s.Disk }, fallback: 256 * GiB, parse: ParseSize, bounds: checkDisk},
}, {
	Name: "driver", Files: UserFile, Change: Reboot, differs: driverDiffers,
	Input: Input{Flag: "driver", Key: "driver", Variable: "SANDBOX_DRIVER", Usage: "the VMM", Choices: []string{Auto, Firecracker, QEMU}},
	value: latest[string]{field: func(s *Settings) *string { return &s.Driver }, fallback: Auto},
}, {
	Name: "kernel", Files: UserFile, Change: Reboot, differs: func(_, _ string) string { return "another kernel" },
	Input: Input{Key: "kernel", Form: Path},
	value: latest[string]{field: func(s *Settings) *string { return &s.Kernel }},
}, {
	Name: "idle", Change: Live, OnlyUp: true,
	Input: Input{Flag: "idle", Usage: "suspend it after this `duration` with no command, connection or busy process"},
	value: latest[int]{field: func(s *Settings) *int { return &s.Idle }, fallback: Never, parse: parseIdle, text: describeIdle},
}, {
	Name: "sync", Files: ProjectFile, Change: Live,
	Input: Input{Flag: "sync", Key: "workspace.sync", Usage: "when your changes are sent", Choices: []string{SyncAuto, SyncWatch, SyncManual}},
	value: latest[string]{field: func(s *Settings) *string { return &s.Sync }, fallback: SyncAuto},
}, {
	Name: "agent", Files: BothFiles, Change: Reboot, differs: agentDiffers,
	Input: Input{Flag: "agent", Key: "agent", Usage: "give it a coding agent, with its key held outside: claude, codex, gemini, opencode, copilot, aider, a preset `NAME` of yours, or none"},
	value: latest[string]{field: func(s *Settings) *string { return &s.Agent }},
}, {
	Name: "docker", Files: BothFiles, Change: Reboot, differs: dockerDiffers,
	Input: Input{Flag: "docker", Key: "docker", Form: Switch, Usage: "run a Docker daemon in it, with Compose and buildx"},
	value: latest[*bool]{field: func(s *Settings) **bool { return &s.Docker }, parse: parseSwitch, text: describeSwitch},
}, {
	Name: "env", Files: BothFiles, Change: Live, OnlyUp: true,
	Input: Input{Flag: "env", Short: "e", Key: "env", Form: Variables, Usage: "set a variable for every command: `KEY[=VALUE]`; without a value, the host's present one"},
	More:  []Input{{Flag: "no-env", Form: List, Usage: "take the variable `KEY` away", set: removeVariable}},
	value: additive[Variable]{field: func(s *Settings) *[]Choice[Variable] { return &s.Env }, parse: parseVariable, clash: Variable.hasNameOf, bounds: checkVariables},
}, {
	Name: "network", Label: "net", Files: BothFiles, Change: Live,
	Input: Input{Flag: "net", Key: "network.mode", Usage: "what it may reach", Choices: policy.Modes},
	value: latest[policy.Mode]{field: func(s *Settings) *policy.Mode { return &s.Network.Mode }, fallback: policy.Allowlist},
}, {
	Name: "rules", Files: BothFiles, Change: Live, value: rules{},
	Input: Input{Flag: "allow", Key: "network.allow", Form: List, Usage: "let it reach `HOST[:PORT]`: a name, *.domain or CIDR; repeatable", normal: normalHost},
	More:  []Input{{Key: "network.deny", Form: List, set: rules{deny: true}.set, normal: normalHost}},
}, {
	Name: "registry", Files: BothFiles, Change: Live,
	Input: Input{Flag: "registry", Key: "network.registries", Form: List, Usage: "let it pull from the container registry `HOST[/PREFIX]`, with your login held outside; repeatable"},
	More:  []Input{{Flag: "no-registry", Form: List, Usage: "take the registry `HOST[/PREFIX]` away from it", set: removeRegistry}},
	value: additive[Registry]{field: func(s *Settings) *[]Choice[Registry] { return &s.Network.Registries }, parse: parseRegistry},
}, {
	Name: "port", Files: ProjectFile, Change: Live,
	Input: Input{Flag: "publish", Short: "p", Key: "ports", Form: List, Usage: "open a `PORT` on the host's loopback, as [[ADDRESS:]HOST:]GUEST; repeatable", normal: normalPort},
	value: additive[Port]{field: func(s *Settings) *[]Choice[Port] { return &s.Network.Ports }, parse: ParsePort, clash: Port.Clashes, bounds: checkPorts},
}, {
	Name: "secret", Files: BothFiles, Change: Live,
	Input: Input{Flag: "secret", Key: "secrets", Form: List, Usage: "let it use, but not read, the secret `NAME`; repeatable"},
	More:  []Input{{Flag: "no-secret", Form: List, Usage: "take the secret `NAME` away from it", set: removeSecret}},
	value: additive[string]{field: func(s *Settings) *[]Choice[string] { return &s.Network.Secrets }, bounds: checkSecretNames},
}, {
	Name: "aws_role", Label: "aws role", Files: BothFiles, Change: Live,
	Input: Input{Flag: "aws-role", Key: "aws.role", Usage: "give it short-lived keys for the role `ARN`, or none"},
	More: []Input{
		{Flag: "aws-policy", Form: FileContents, Usage: "narrow that role by the session policy in `FILE`", set: setRolePolicy},
		{Flag: "aws-prefix", Key: "aws.prefix", Usage: "narrow that role to the `URL` s3://BUCKET/PREFIX", set: setRolePrefix},
	},
	value: latest[*Role]{field: func(s *Settings) **Role { return &s.Network.Role }, parse: parseRole, bounds: (*Role).Check, text: (*Role).String},
}}
