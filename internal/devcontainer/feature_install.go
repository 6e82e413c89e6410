package devcontainer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/spec"
)

// RunnerName is the script that installs a Feature. It belongs beside the Feature's own files.
const RunnerName = "sandbox-install.sh"

// FeatureFolder names the folder of the build's context in which the Feature at this position is unpacked.
func FeatureFolder(position int) string { return fmt.Sprint("feature", position) }

// FeaturesDockerfile returns a Dockerfile that installs features over the image base, and leaves its USER as it is.
func FeaturesDockerfile(base, imageUser string, features []*Feature) (string, error) {
	var text strings.Builder
	fmt.Fprintf(&text, "FROM %s\nUSER 0\n", base)
	for i, f := range features {
		env := f.manifest.ContainerEnv
		for _, name := range inOrderOfUse(env) {
			if spec.CheckVariable(name) != nil || strings.ContainsAny(string(env[name]), "\r\n") {
				return "", fmt.Errorf("the Feature %.200s has a variable that an image cannot have: %.80q", f.Ref, name)
			}
			fmt.Fprintf(&text, "ENV %s=\"%s\"\n", name, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(string(env[name])))
		}
		// The last argument only names the step in the builder's progress.
		fmt.Fprintf(&text, "RUN --mount=source=%s,target=/tmp/feature,rw %s\n", FeatureFolder(i), readable([]string{"/bin/sh", "/tmp/feature/" + RunnerName, f.Ref}))
	}
	if imageUser != "" {
		fmt.Fprintf(&text, "USER %s\n", strings.Join(strings.Fields(imageUser), ""))
	}
	return text.String(), nil
}

// inOrderOfUse sorts variables so that each comes after the others that its value names.
func inOrderOfUse(env map[string]scalar) (sorted []string) {
	for left := slices.Sorted(maps.Keys(env)); len(left) > 0; {
		next := max(0, slices.IndexFunc(left, func(name string) bool {
			return !slices.ContainsFunc(left, func(other string) bool {
				return other != name && (strings.Contains(string(env[name]), "$"+other) || strings.Contains(string(env[name]), "${"+other))
			})
		}))
		sorted = append(sorted, left[next])
		left = slices.Delete(left, next, next+1)
	}
	return sorted
}

// DescribeStep returns a builder's title of a step of FeaturesDockerfile for people, or "" for one that installs nothing.
func DescribeStep(title string) string {
	if _, ref, isInstall := strings.Cut(title, RunnerName); isInstall {
		return "the Feature " + strings.Trim(ref, `", ]`)
	}
	return ""
}

// runnerScript takes the two users, and the lines that export the options.
const runnerScript = `set -e
cd "$(dirname "$0")"
export _CONTAINER_USER=%s _REMOTE_USER=%s
home_of() {
	[ ! -e /etc/passwd ] || while IFS=: read -r name _ id _ _ home _; do
		if [ "$name" = "$1" ] || [ "$id" = "$1" ]; then echo "$home"; break; fi
	done </etc/passwd
}
export _CONTAINER_USER_HOME="$(home_of "$_CONTAINER_USER")" _REMOTE_USER_HOME="$(home_of "$_REMOTE_USER")"
%schmod +x install.sh
./install.sh
`

// Runner returns the text of RunnerName.
func (f *Feature) Runner(users Users) string {
	values := map[string]scalar{}
	for name, option := range f.manifest.Options {
		values[optionVariable(name)] = option.Default
	}
	for _, name := range slices.Sorted(maps.Keys(f.Options)) {
		values[optionVariable(name)] = f.Options[name]
	}
	var exports strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&exports, "export %s=%s\n", name, quote(string(values[name])))
	}
	return fmt.Sprintf(runnerScript, quote(users.Container), quote(users.Remote), exports.String())
}

// optionVariable returns the variable in which install.sh finds an option.
func optionVariable(option string) string {
	name := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, option)
	if rest := strings.TrimLeft(name, "0123456789_"); rest != name || name == "" {
		name = "_" + rest
	}
	return strings.ToUpper(name)
}
