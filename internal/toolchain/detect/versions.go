package detect

import (
	"slices"
	"strings"

	"deps.dev/util/semver"

	"github.com/sandbox/sandbox/internal/toolchain"
)

// want is what a project says of one toolchain.
type want struct {
	// pin, if set, is the version that it names.
	pin string
	// ranges must all hold otherwise. least is the lowest version that does, where a file says so.
	ranges []*semver.Constraint
	least  string
}

// need notes that the project uses toolchains.
func (p *project) need(names ...string) {
	for _, name := range names {
		if p.wants[name] == nil {
			p.wants[name] = &want{}
		}
	}
}

// pin notes the version that a file names. The first file to name one decides.
func (f *folder) pin(file, name, version string) {
	f.need(name)
	_, err := toolchain.Parse(name + "@" + version)
	switch w := f.wants[name]; {
	case err != nil:
		f.passOver(file, "%v", err)
	case w.pin != "" && !strings.HasPrefix(w.pin+".", version+"."):
		f.passOver(file, "%s %s, since another file says %s", name, version, w.pin)
	case w.pin == "":
		w.pin = version
		f.found(file, "%s %s", name, version)
	}
}

// require notes a range of versions, as system writes them. An empty one takes any.
func (f *folder) require(file, name string, system semver.System, text string) {
	f.need(name)
	if text == "" {
		f.found(file, "%s", name)
		return
	}
	constraint, err := system.ParseConstraint(text)
	if err != nil {
		f.passOver(file, "%.80q is no range of %s's versions", text, name)
		return
	}
	f.wants[name].ranges = append(f.wants[name].ranges, constraint)
	f.found(file, "%s %.80s", name, text)
}

// requireAtLeast is require for a file that names the lowest version.
func (f *folder) requireAtLeast(file, name, version string) {
	if _, err := toolchain.Parse(name + "@" + version); err != nil {
		f.require(file, name, semver.NPM, "")
		return
	}
	f.require(file, name, semver.NPM, ">="+version)
	if w := f.wants[name]; w.least == "" || semver.NPM.Compare(version, w.least) > 0 {
		w.least = version
	}
}

func (w want) takes(version string) bool {
	return !slices.ContainsFunc(w.ranges, func(c *semver.Constraint) bool { return !c.Match(version) })
}

// takesSeries reports whether w takes the late releases of a series, such as 22 or 3.13.
func (w want) takesSeries(series string) bool {
	return w.takes(series + strings.Repeat(".99", max(0, 2-strings.Count(series, "."))))
}

// series returns the first parts of a version.
func series(version string, parts int) string {
	all := strings.Split(version, ".")
	return strings.Join(all[:min(parts, len(all))], ".")
}

// Installers can get these, in the order in which they are preferred.
var (
	nodeSeries   = []string{"24", "22", "26", "20", "18", "25", "23", "21", "28"}
	pythonSeries = []string{"3.13", "3.14", "3.12", "3.11", "3.10", "3.9", "3.8", "3.15"}
)

// chooseVersion prefers what the host has, which is the quickest to get and what the user works with.
func (p *project) chooseVersion(name string, w want) string {
	if w.pin != "" {
		return w.pin
	}
	debian := toolchain.DebianVersions(name)
	onHost := func(parts int, least string) []string {
		found, ok := toolchain.FindOnHost(p.env, p.dir, name, func(i toolchain.Installation) bool {
			return toolchain.IsRelease(i.Version) && w.takes(i.Version) && semver.NPM.Compare(i.Version, least) >= 0
		})
		if !ok {
			return nil
		}
		return []string{series(found.Version, parts)}
	}
	var choices []string
	switch name {
	case "go":
		choices = slices.Concat(onHost(2, "1.21.0"), debian, []string{w.least})
	case "rust": // without a lockfile, cargo takes dependencies that need a recent compiler
		return append(onHost(2, debian[0]+".0"), "stable")[0]
	case "node":
		choices = slices.Concat(onHost(1, "0.0.0"), nodeSeries)
	case "python": // the newest release often lacks wheels, so Debian's series comes first
		choices = slices.Concat(debian, onHost(2, "3.8.0"), pythonSeries)
	case "java":
		choices = debian
	default:
		return ""
	}
	if at := slices.IndexFunc(choices, func(version string) bool { return version != "" && w.takesSeries(version) }); at >= 0 {
		return choices[at]
	}
	for _, c := range w.ranges {
		if lowest, err := c.CalculateMinVersion(); err == nil && w.takes(lowest.String()) {
			if _, err := toolchain.Parse(name + "@" + lowest.String()); err == nil {
				return lowest.String()
			}
		}
	}
	p.PassedOver = append(p.PassedOver, "the project's versions of "+name+": none that can be had satisfies them")
	return ""
}
