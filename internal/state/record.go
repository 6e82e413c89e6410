package state

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io/fs"
	"math"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/toolchain"
)

const recordVersion = 1

// Record is what is known of a sandbox whether it runs or not.
type Record struct {
	Version   int       `json:"version"`
	Name      string    `json:"name"`
	Project   string    `json:"project,omitempty"`
	Created   time.Time `json:"created"`
	Throwaway bool      `json:"throwaway,omitempty"`
	// IsDefault marks the project's default sandbox.
	IsDefault bool   `json:"own,omitempty"`
	Image     string `json:"image"` // its description
	MachineID string `json:"machine_id"`
	// ProjectKey is empty in a record that knows only the path: use ProjectID.
	ProjectKey string `json:"project_key,omitempty"`
	// Additions and ProjectDisks are the project's, and ReadOnly is what `up` was last told.
	ProjectDisks []spec.ReadOnlyDisk `json:"project_disks,omitempty"`
	Additions    images.Additions    `json:"additions,omitzero"`
	ReadOnly     []spec.ReadOnlyDisk `json:"read_only,omitempty"`
	Toolchains   toolchain.Set       `json:"toolchains,omitempty"`
	// Origin says how its image is made, and Devcontainer has the commands of the project's devcontainer.json.
	Origin       images.Origin          `json:"origin,omitzero"`
	Devcontainer devcontainer.Lifecycle `json:"devcontainer,omitzero"`
	// Flags are all that `up` was ever told, and Settings what is in force.
	Flags    spec.Settings `json:"flags"`
	Settings spec.Resolved `json:"settings"`
	VMM      string        `json:"vmm,omitempty"` // the driver of the last boot
	// Memory is its vault, if it has one.
	Memory memory.Place `json:"memory,omitzero"`
	// Mounts are its live folders.
	Mounts []spec.Mount `json:"mounts,omitempty"`
	// Tools are those that the last `up` found declared.
	Tools   []spec.Tool   `json:"tools,omitempty"`
	Browser *spec.Browser `json:"browser,omitempty"`
	// SignIn marks the throwaway of `browser login`.
	SignIn bool `json:"sign_in,omitempty"`
	// IsSnapshot marks one of `serve`, which stays suspended and is only copied.
	IsSnapshot bool `json:"snapshot,omitempty"`
	// Try is set for a fork that `agent --tries` has made.
	Try *Try `json:"try,omitempty"`
}

// HasMemory reports whether the sandbox has a vault.
func (r Record) HasMemory() bool { return r.Memory.Dir != "" }

// HasHarness reports whether the sandbox has a coding agent's program.
func (r Record) HasHarness() bool { return r.Settings.Agent != "" && r.Settings.Agent != spec.NoAgent }

// ImageSpec is the image that r's settings ask for.
func (r Record) ImageSpec() images.Spec {
	return images.Spec{Base: cmp.Or(r.Settings.Image, r.Settings.Profile), Origin: r.Origin, Additions: r.Additions}
}

// ToolSecrets names the secrets that r's tools have, and its guest need not.
func (r Record) ToolSecrets() (names []string) {
	for _, tool := range r.Tools {
		names = append(names, tool.Rules.Secrets...)
	}
	if r.Browser != nil {
		names = append(names, r.Browser.Rules.Secrets...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// GuestSecrets names the secrets that the guest may use through the gateway.
func (r Record) GuestSecrets() []string { return spec.Values(r.Settings.Network.Secrets) }

// Environment returns the variables, as KEY=VALUE, that r gives to every command. The later win.
func (r Record) Environment() []string {
	env := r.Toolchains.Needs().Env
	for _, v := range spec.Values(r.Settings.Env) {
		env = append(env, v.String())
	}
	return env
}

// ReadOnlyDisks returns the folders that r is to have as disks. A flag's takes the place of the project's.
func (r Record) ReadOnlyDisks() []spec.ReadOnlyDisk {
	return append(slices.DeleteFunc(slices.Clone(r.ProjectDisks), func(disk spec.ReadOnlyDisk) bool {
		return slices.ContainsFunc(r.ReadOnly, func(other spec.ReadOnlyDisk) bool { return other.Guest == disk.Guest })
	}), r.ReadOnly...)
}

// WithFlags returns r as if `up` had been given flags, without reading any settings file.
func (r Record) WithFlags(flags spec.Settings) Record {
	r.Flags, r.Settings = flags.Over(r.Flags), r.Settings.With(spec.Layer{Source: spec.FromFlag, Settings: flags})
	return r
}

// CopyNamed returns r for a second sandbox, without what only one can have.
func (r Record) CopyNamed(name string) Record {
	r.Name, r.Throwaway, r.IsDefault, r.IsSnapshot, r.Try = name, false, false, false, nil
	r.Flags.Network.Ports, r.Settings.Network.Ports = nil, nil
	return r
}

// Read returns the record, with the paths that its project has now.
func (d Dir) Read() (Record, error) {
	r, err := d.ReadAsStored()
	if err != nil && !errors.Is(err, fs.ErrNotExist) && hint.Of(err) == "" {
		err = hint.With(err, "its files are in %s; `sandbox rm -f %s` deletes them", d.Live().Disk(), d.Name())
	}
	return d.Home().FollowProject(r), err
}

// ReadAsStored is Read for a directory that is not among the sandboxes.
func (d Dir) ReadAsStored() (Record, error) {
	return durable.ReadJSON[Record](d.record(), recordVersion)
}

// ReadOwner returns the fields that say whose sandbox d is. Every release stores
// those alike, so a sandbox of a later one is found, and then refused by name.
func (d Dir) ReadOwner() (Record, error) {
	o, err := durable.ReadJSON[struct {
		Project    string `json:"project"`
		ProjectKey string `json:"project_key"`
		Own        bool   `json:"own"`
	}](d.record(), math.MaxInt)
	return Record{Name: d.Name(), Project: o.Project, ProjectKey: o.ProjectKey, IsDefault: o.Own}, err
}

// Update replaces the record. It writes nothing if nothing has changed, so that it works on a full disk.
func (d Dir) Update(old, now Record) error {
	if reflect.DeepEqual(now, old) {
		return nil
	}
	return durable.WriteJSON(d.record(), now)
}

// Create gives r an identity, has fill make its directory under another name, and
// then makes that appear as d all at once. The caller has the name lock.
func (d Dir) Create(r Record, fill func(staging Dir, r Record) (Record, error)) error {
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	r.Version, r.Created, r.MachineID = recordVersion, time.Now().UTC().Truncate(time.Second), hex.EncodeToString(id)
	staging := d.staging()
	defer os.RemoveAll(string(staging))
	if err := errors.Join(os.RemoveAll(string(staging)), os.Mkdir(string(staging), 0o700)); err != nil {
		return err
	}
	r, err := fill(staging, r)
	if err != nil {
		return err
	}
	if !r.Throwaway {
		err = errors.Join(durable.Sync(staging.Live().Disk()), durable.Sync(string(staging.Live())), durable.Sync(staging.Image()))
	}
	if err := errors.Join(err, durable.WriteJSON(staging.record(), r)); err != nil {
		return err
	}
	return staging.MoveTo(d)
}

// MoveTo renames the sandbox's directory, durably.
func (d Dir) MoveTo(to Dir) error { return durable.Rename(string(d), string(to)) }

// Delete removes the sandbox for good. A rename makes it vanish all at once.
func (d Dir) Delete() (store.Removal, error) {
	trash := d.Home().dir(trashPrefix + rand.Text())
	if err := os.Rename(string(d), string(trash)); err != nil {
		return store.Removal{}, err
	}
	return store.RemoveTree(d.Name(), string(trash))
}
