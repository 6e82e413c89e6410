package detect

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"deps.dev/util/semver"
	"github.com/pelletier/go-toml/v2"
)

// pyproject has only the keys that matter here. Of groups and extras, those are their names.
type pyproject struct {
	Project *struct {
		RequiresPython string              `toml:"requires-python"`
		Extras         map[string][]string `toml:"optional-dependencies"`
	}
	BuildSystem *struct{}        `toml:"build-system"`
	Groups      map[string][]any `toml:"dependency-groups"`
	Tool        struct {
		Poetry *struct{ Dependencies struct{ Python string } }
	}
}

// requirementFiles are the usual names, of which the tests' are preferred to the broader ones for development.
var requirementFiles = [][]string{
	{"requirements-test.txt", "requirements-tests.txt", "requirements_test.txt", "test-requirements.txt", "requirements/test.txt", "requirements/tests.txt", "tests/requirements.txt"},
	{"requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt", "requirements/dev.txt"},
}

func readPython(f *folder) {
	const file = "pyproject.toml"
	p, _ := decode[pyproject](f, file, toml.Unmarshal)
	f.need("c", "python") // for packages without a wheel
	var extras []string
	switch poetry := p.Tool.Poetry; {
	case p.Project != nil:
		extras = slices.Collect(maps.Keys(p.Project.Extras))
		f.require(file, "python", semver.PyPI, p.Project.RequiresPython)
	case poetry != nil: // whose ranges are npm's, with commas
		f.require(file, "python", semver.NPM, strings.ReplaceAll(poetry.Dependencies.Python, ",", " "))
	}
	extras, groups := forTests(extras), forTests(slices.Collect(maps.Keys(p.Groups)))
	switch {
	case f.has("uv.lock"):
		f.need("uv")
		f.found("uv.lock", "uv")
		f.install("uv sync --frozen" + options("--group", groups) + options("--extra", extras))
	case f.has("poetry.lock") || p.Tool.Poetry != nil:
		f.need("poetry")
		f.found(file, "poetry")
		f.install("poetry install --no-interaction" + options("--extras", extras))
	default:
		f.need("uv")
		f.install("uv venv --seed --allow-existing")
		if arguments := f.pipArguments(p, extras, groups); arguments != "" {
			f.install("uv pip install" + arguments)
		}
	}
}

// pipArguments names the project and what its tests need.
func (f *folder) pipArguments(p pyproject, extras, groups []string) (arguments string) {
	switch {
	case len(extras) > 0:
		arguments = " -e '.[" + strings.Join(extras, ",") + "]'"
	case f.has("setup.py") && p.Project == nil:
		arguments = " -e '.[test,tests,testing]'" // only running it would tell its extras, and uv skips those that it lacks
	case p.BuildSystem != nil || f.has("setup.py"):
		arguments = " -e ."
	case p.Project != nil:
		arguments = " -r pyproject.toml"
	}
	files := []string{"requirements.txt"}
	for _, names := range requirementFiles {
		if at := slices.IndexFunc(names, f.has); at >= 0 {
			files = append(files, names[at])
			break
		}
	}
	files = slices.DeleteFunc(files, func(name string) bool { return !f.has(name) })
	for _, name := range files {
		f.found(name, "python")
	}
	arguments += options("--group", groups) + options("-r", files)
	// Many projects leave pytest to tox, or to whoever runs the tests.
	mentionsPytest := func(name string) bool { return bytes.Contains(f.read(name), []byte("pytest")) }
	if f.hasAny("pytest.ini", "conftest.py", "tests/conftest.py") || slices.ContainsFunc([]string{"pyproject.toml", "tox.ini", "setup.cfg"}, mentionsPytest) {
		arguments += " pytest"
	}
	return arguments
}

// forTests picks the groups or extras that tests need.
func forTests(names []string) []string {
	for _, wanted := range [][]string{{"test", "testing", "tests"}, {"dev"}} {
		if found := slices.DeleteFunc(wanted, func(name string) bool { return !slices.Contains(names, name) }); len(found) > 0 {
			return found
		}
	}
	return nil
}

func options(flag string, values []string) (text string) {
	for _, value := range values {
		text += " " + flag + " " + value
	}
	return text
}
