// Package toolchain gives a sandbox the compilers and package managers that its project names.
//
// A toolchain comes from the first of three sources that has its version: a self-contained
// installation of the host, as a read-only disk; Debian's packages; or the ecosystem's own
// installer, which runs in the guest before the project's install commands.
package toolchain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/suggest"
)

// Toolchain is one entry of `toolchains`, and where a sandbox gets it. Its JSON is stored.
type Toolchain struct {
	Name string `json:"name"`
	// Version is the beginning of a version, as in 22 or 1.26, or one of Rust's channels. "" takes any.
	Version string `json:"version,omitempty"`
	// Host is the installation that was found for it, if any.
	Host Installation `json:"host,omitzero"`
}

func (t Toolchain) String() string { return strings.TrimSuffix(t.Name+"@"+t.Version, "@") }

// IsFromHost reports whether t is a read-only disk.
func (t Toolchain) IsFromHost() bool { return t.Host.Dir != "" }

// GuestDir is where a guest has that disk.
func (t Toolchain) GuestDir() string { return "/opt/sandbox/toolchains/" + t.Name }

// Origin says for people where t comes from.
func (t Toolchain) Origin() string {
	switch {
	case t.IsFromHost():
		return t.Host.Dir
	case kindOf(t.Name).debianPackages(t.Version) != nil:
		return "Debian"
	default:
		return kindOf(t.Name).installerName
	}
}

// Parse reads NAME[@VERSION].
func Parse(text string) (Toolchain, error) {
	name, version, hasVersion := strings.Cut(text, "@")
	t, k := Toolchain{Name: name, Version: version}, kindOf(name)
	switch {
	case k.name == "":
		nearest, _ := suggest.Nearest(name, Names())
		return t, hint.With(fmt.Errorf("there is no toolchain %.80q", name), "the nearest is %q, of %s; `packages` takes anything of Debian's", nearest, strings.Join(Names(), ", "))
	case hasVersion && !IsRelease(version) && (name != "rust" || !isChannel(version)):
		return t, hint.With(fmt.Errorf("%.80q is not a version of %s", version, name), "give the beginning of one, as in node@22 or go@1.26")
	case k.installer == nil && k.debianPackages(version) == nil:
		return t, hint.With(fmt.Errorf("there is no %v", t), "use %s; or name a container image that has it with `image`", k.describeDebian())
	}
	return t, nil
}

// IsRelease reports whether version is up to three numbers, with dots between.
func IsRelease(version string) bool {
	parts := strings.Split(version, ".")
	return len(parts) <= 3 && !slices.ContainsFunc(parts, func(part string) bool { return part == "" || strings.Trim(part, "0123456789") != "" })
}

func isChannel(version string) bool {
	channel, date, hasDate := strings.Cut(version, "-")
	return slices.Contains([]string{"stable", "beta", "nightly"}, channel) && (!hasDate || IsRelease(strings.ReplaceAll(date, "-", ".")))
}

// hasPrefix reports whether a release's version begins with the parts of prefix.
func hasPrefix(version, prefix string) bool {
	return IsRelease(version) && (prefix == "" || strings.HasPrefix(version+".", prefix+"."))
}

// Set is the toolchains of a sandbox, in the order in which they are set up.
type Set []Toolchain

// Resolve finds the source of each entry, and adds the toolchains that these need. An entry that old has
// keeps its source, so that a sandbox does not need another image whenever the host gains or loses a program.
func Resolve(env config.Env, project string, entries []string, old Set) (set Set, _ error) {
	wanted := map[string]Toolchain{}
	for _, entry := range entries {
		t, err := Parse(entry)
		if other, isTwice := wanted[t.Name]; err == nil && isTwice && other != t {
			err = hint.With(fmt.Errorf("there is both %v and %v", other, t), "keep one of them")
		}
		if err != nil {
			return nil, err
		}
		wanted[t.Name] = t
	}
	for _, k := range slices.Backward(kinds) {
		t, isWanted := wanted[k.name]
		if !isWanted {
			continue
		}
		if at := slices.IndexFunc(old, func(o Toolchain) bool { return o.String() == t.String() }); at >= 0 {
			t = old[at]
		} else {
			t.Host, _ = t.findOnHost(env, project)
		}
		for _, name := range t.needs().toolchains {
			if _, isWanted := wanted[name]; !isWanted {
				wanted[name] = Toolchain{Name: name}
			}
		}
		set = slices.Insert(set, 0, t)
	}
	return set, nil
}

// Needs is what it takes to have toolchains in a guest, besides their disks.
type Needs struct {
	// Packages are Debian's.
	Packages []string
	// Env is KEY=VALUE, for every command.
	Env []string
	// Steps are run as the guest's user. They may reach Hosts, as well as the package mirrors.
	Steps []Step
	Hosts []string
}

// Step is a shell script, and its name for people.
type Step struct{ Title, Script string }

// Needs returns what s needs.
func (s Set) Needs() (all Needs) {
	for _, t := range s {
		n := t.needs()
		all.Packages, all.Env, all.Hosts = append(all.Packages, n.packages...), append(all.Env, n.env...), append(all.Hosts, n.hosts...)
		if n.script != "" {
			all.Steps = append(all.Steps, Step{t.String(), fmt.Sprintf(onceScript, t.Name, t.String(), n.script)})
		}
	}
	if s.has("node") && s.has("c") {
		all.Steps = append(all.Steps, Step{"node's headers", nodeHeadersScript})
	}
	return all
}

func (s Set) has(name string) bool {
	return slices.ContainsFunc(s, func(t Toolchain) bool { return t.Name == name })
}

// onceScript runs an installer unless it has installed this version already.
const onceScript = `mark=~/.local/state/sandbox/toolchains/%s
[ "$(cat "$mark" 2>/dev/null)" != %[2]s ] || exit 0
cd
%[3]s
mkdir -p "${mark%%/*}"
echo %[2]s >"$mark"`

func (t Toolchain) needs() (n needs) {
	k := kindOf(t.Name)
	switch packages := k.debianPackages(t.Version); {
	case t.IsFromHost():
		n.env = []string{"PATH=" + t.GuestDir() + "/bin:$PATH"}
	case packages != nil:
		n.packages = packages
	case k.installer != nil:
		n = k.installer(t.Version)
	}
	n.env, n.toolchains = slices.Concat(n.env, k.env), slices.Concat(n.toolchains, k.toolchains)
	return n
}
