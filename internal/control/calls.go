// Package control is how a command talks to a supervisor: the request that
// launches one, the calls that it answers, and a client for those.
package control

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/login"
	"github.com/sandbox/sandbox/internal/memorysync"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/ports"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/wire"
)

// The supervisor's own services. Status and Stop never change, so that `down`
// works on a sandbox that another release started.
var (
	Status = wire.Service[wire.None, Processes]{Name: "status", Frozen: true}
	Stop   = wire.Service[StopRequest, StopReply]{Name: "stop", Frozen: true}
	// Save writes a checkpoint and runs on or, if that is the live one, suspends.
	Save = wire.Service[state.Checkpoint, wire.None]{Name: "save"}
	// Awake reports whether the guest gives a sign of life in time.
	Awake = wire.Service[AwakeRequest, bool]{Name: "awake"}
	// Apply puts settings in force without a reboot.
	Apply = wire.Service[Live, wire.None]{Name: "apply"}
	// RenewSecret replaces the value of a secret. One without a value is taken away.
	RenewSecret = wire.Service[spec.Secret, wire.None]{Name: "renew"}
	// HeldSecrets names the secrets whose values the supervisor has.
	HeldSecrets = wire.Service[wire.None, []string]{Name: "held secrets"}
)

// The services of the supervisor's features.
var (
	Network = wire.Service[wire.None, NetworkStatus]{Name: "network status"}
	// Denials returns the connections that were denied since a time.
	Denials = wire.Service[time.Time, []gateway.Entry]{Name: "denials"}
	// SetMounts makes these the live folders, and tries again any that failed.
	SetMounts = wire.Service[[]spec.Mount, []MountStatus]{Name: "set-mounts"}
	Mounts    = wire.Service[wire.None, []MountStatus]{Name: "mounts"}
	Memory    = wire.Service[wire.None, memorysync.Report]{Name: "memory"}
	// SyncMemory has the guest's clone and its vault exchange commits now.
	SyncMemory = wire.Service[wire.None, wire.None]{Name: "memory-exchange"}
	// ToolQuestions sends the waiting calls in Data frames, since their arguments can be larger than a reply.
	ToolQuestions = wire.Service[wire.None, wire.None]{Name: "tool questions"}
	AnswerTool    = wire.Service[tools.Answer, wire.None]{Name: "tool answer"}
	// Viewer serves the desktop on the loopback until the sandbox stops.
	Viewer = wire.Service[wire.None, desktop.Links]{Name: "viewer"}
)

// Processes describes the host's processes of a running sandbox.
type Processes struct {
	Started       time.Time `json:"started,omitzero"`
	SupervisorPID int       `json:"supervisor_pid,omitzero"`
	VMMPID        int       `json:"vmm_pid,omitzero"`
}

// StopRequest says how to stop a guest.
type StopRequest struct {
	// Discard skips the flush, for a disk that is about to be deleted.
	Discard bool `json:"discard"`
	// FlushOnly does not wait for the guest's processes to end.
	FlushOnly bool `json:"flush_only"`
	// NoSave leaves the guest's notes where they are.
	NoSave bool `json:"no_save,omitempty"`
}

// StopReply says what a stop could not save.
type StopReply struct {
	// Unclean, if set, says why the guest's last writes may be lost.
	Unclean string `json:"unclean,omitempty"`
	// Memory is the outcome of saving the guest's notes, if that was tried.
	Memory *memorysync.Report `json:"memory,omitempty"`
	// Unsaved says which browser identities were not saved, and why.
	Unsaved []string `json:"unsaved,omitempty"`
}

// AwakeRequest says how long to wait for a sign of life.
type AwakeRequest struct {
	Limit time.Duration `json:"limit"`
	// Now answers at once for a VMM that a signal has stopped, though that may pass.
	Now bool `json:"now,omitempty"`
}

// Live is all that can change while a sandbox runs.
type Live struct {
	// Record has the settings, the tools and the browser to put in force.
	Record state.Record `json:"record"`
	// Secrets are the values that the supervisor lacks. The command fetches them, since
	// it may have a terminal to unlock them with. They are never written to a file.
	Secrets []spec.Secret `json:"secrets"`
	// Login, if set, stands for one of the guest's secrets.
	Login *login.Login `json:"login,omitempty"`
	// Mirrors are the host's package mirrors.
	Mirrors mirrors.Set `json:"mirrors"`
	// Harness, if set, is passed on to the guest.
	Harness *wire.HarnessSetup `json:"harness,omitempty"`
	// IsOffline marks the result of Offline. Its supervisor leaves the ports with the port waker.
	IsOffline bool `json:"offline,omitempty"`
}

// SecretsNamed returns the secrets with these names. Of two with one name the first
// counts, and one without a value is left out.
func (l Live) SecretsNamed(names []string) (found []spec.Secret) {
	for i, name := range names {
		at := slices.IndexFunc(l.Secrets, func(s spec.Secret) bool { return s.Name == name })
		if at >= 0 && l.Secrets[at].Value != "" && !slices.Contains(names[:i], name) {
			found = append(found, l.Secrets[at])
		}
	}
	return found
}

// GuestSecrets returns the secrets that the guest may use through the gateway.
func (l Live) GuestSecrets() []spec.Secret { return l.SecretsNamed(l.Record.GuestSecrets()) }

// Offline returns r without a network, a port, a secret or a tool. A sandbox
// that is started only to be stopped must not depend on any of those.
func Offline(r state.Record) Live {
	r.Settings.Network, r.Tools, r.Browser = spec.Network{Mode: policy.None}, nil, nil
	return Live{Record: r, IsOffline: true}
}

// NetworkStatus is what is in force, or will be at the next start.
type NetworkStatus struct {
	Policy policy.Policy     `json:"policy"`
	Ports  []ports.Published `json:"ports"`
}

// Policy lets the user's rules overrule those that mirrors and secrets bring.
func Policy(n spec.Network, packages mirrors.Set, secrets []spec.Secret) policy.Policy {
	rules := packages.Rules()
	for _, secret := range secrets {
		rules = append(rules, secret.Rules()...)
	}
	return policy.Policy{Mode: cmp.Or(n.Mode, policy.Allowlist), Rules: policy.Merge(rules, n.Rules), Only: n.Only}
}

// MountStatus describes a live folder. Scripts depend on its JSON.
type MountStatus struct {
	spec.Mount
	// Problem says why a running sandbox does not have it.
	Problem string `json:"problem,omitempty"`
}
