package debian

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"pault.ag/go/debian/control"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/download"
)

// builtInMirrors serve hosts that name no mirror of their own, or whose own fails. Each has the security suite beside it.
var builtInMirrors = []string{"https://cloudfront.debian.net/debian", "https://mirrors.ocf.berkeley.edu/debian"}

// The variables that choose a mirror.
const (
	MirrorVariable         = "SANDBOX_DEBIAN_MIRROR"
	SecurityMirrorVariable = "SANDBOX_DEBIAN_SECURITY_MIRROR"
)

// Source is a suite, and the mirrors to try for it, in order.
type Source struct {
	Suite   string
	Mirrors []string
	// IsOptional marks a security suite that a user's own mirror may lack.
	IsOptional bool
}

// MayBeLeftOut reports whether a build may go on without s, whose InRelease has failed with err.
// An update may only if the mirror says that it has no such suite. Otherwise an outage would
// replace fixed packages with older ones.
func (s Source) MayBeLeftOut(err error, isUpdate bool) bool {
	_, isAbsent := errors.AsType[download.Refusal](err)
	return s.IsOptional && (isAbsent || !isUpdate)
}

// variable returns the name of the variable that chooses s's mirror.
func (s Source) variable() string {
	if s.Suite == SecuritySuite {
		return SecurityMirrorVariable
	}
	return MirrorVariable
}

// Sources returns where to find the release and its security updates. A mirror that a variable
// names is the only one to be tried. Otherwise the built-in mirrors follow that of the Debian system whose root is host.
func Sources(host fs.FS, getenv func(string) string) (main, security Source, err error) {
	main = Source{Suite: Suite, Mirrors: aptMirror(host, func(suite string) bool { return !strings.ContainsAny(suite, "-/") })}
	security = Source{Suite: SecuritySuite, IsOptional: len(main.Mirrors) > 0}
	security.Mirrors = aptMirror(host, func(suite string) bool { return strings.HasSuffix(suite, "-security") })
	for _, mirror := range slices.Concat(main.Mirrors, builtInMirrors) {
		main.Mirrors, security.Mirrors = appendNew(main.Mirrors, mirror), appendNew(security.Mirrors, securityBeside(mirror))
	}
	for _, s := range []*Source{&main, &security} {
		chosen := strings.TrimRight(getenv(s.variable()), "/")
		if chosen == "" {
			continue
		}
		if !isWeb(chosen) {
			err := fmt.Errorf("%s is not an http or https URL", s.variable())
			return main, security, hint.With(err, "set it to the directory that holds dists/%s, such as %s", s.Suite, download.Redact(s.Mirrors[0]))
		}
		s.Mirrors, s.IsOptional = []string{chosen}, false
		if s == &main {
			security.Mirrors, security.IsOptional = []string{securityBeside(chosen)}, true
		}
	}
	return main, security, nil
}

func appendNew(mirrors []string, mirror string) []string {
	if slices.Contains(mirrors, mirror) {
		return mirrors
	}
	return append(mirrors, mirror)
}

// securityBeside returns where a server that has mirror keeps the security suite, by convention.
func securityBeside(mirror string) string {
	if u, err := url.Parse(mirror); err == nil && u.Path == "" {
		mirror += "/debian"
	}
	return mirror + "-security"
}

func isWeb(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// source is an entry of apt's sources.
type source struct {
	uris, suites, components []string
	options                  string
}

// aptMirror returns the first mirror from which a Debian host takes such a suite, if there is one.
func aptMirror(host fs.FS, isWanted func(suite string) bool) []string {
	release, _ := fs.ReadFile(host, "etc/os-release")
	if !slices.Contains(strings.Fields(strings.ReplaceAll(string(release), `"`, "")), "ID=debian") {
		return nil
	}
	own := []string{"etc/apt/sources.list", "etc/apt/sources.list.d/debian.sources"}
	others, _ := fs.Glob(host, "etc/apt/sources.list.d/*")
	for _, file := range slices.Concat(own, others) {
		for _, s := range readSources(host, file) {
			// Only the signing key tells Debian's archive from another vendor's.
			isDebian := strings.Contains(s.options, "debian-archive-keyring") ||
				slices.Contains(own, file) && !strings.Contains(strings.ToLower(s.options), "signed-by")
			isMain := slices.Contains(s.components, "main") && slices.ContainsFunc(s.suites, isWanted)
			if at := slices.IndexFunc(s.uris, isWeb); isDebian && isMain && at >= 0 {
				return []string{strings.TrimRight(s.uris[at], "/")}
			}
		}
	}
	return nil
}

func readSources(host fs.FS, file string) []source {
	data, _ := fs.ReadFile(host, file)
	switch {
	case strings.HasSuffix(file, ".list"):
		return parseLines(string(data))
	case strings.HasSuffix(file, ".sources"):
		return parseParagraphs(string(data))
	default:
		return nil
	}
}

func parseLines(text string) (sources []source) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(strings.ReplaceAll(line, "\t", " "), "#")
		var options string
		if before, rest, ok := strings.Cut(line, " ["); ok {
			options, rest, _ = strings.Cut(rest, "]")
			line = before + " " + rest
		}
		if f := strings.Fields(line); len(f) > 3 && f[0] == "deb" {
			sources = append(sources, source{f[1:2], f[2:3], f[3:], options})
		}
	}
	return sources
}

func parseParagraphs(text string) (sources []source) {
	reader, err := control.NewParagraphReader(strings.NewReader(text), nil)
	if err != nil {
		return nil
	}
	paragraphs, _ := reader.All()
	for _, p := range paragraphs {
		fields := map[string][]string{}
		for name, value := range p.Values {
			fields[strings.ToLower(name)] = strings.Fields(value)
		}
		s := source{uris: fields["uris"], suites: fields["suites"], components: fields["components"]}
		if keys := fields["signed-by"]; len(keys) > 0 {
			s.options = "signed-by=" + strings.Join(keys, ",")
		}
		if !slices.Contains(fields["enabled"], "no") && slices.Contains(fields["types"], "deb") {
			sources = append(sources, s)
		}
	}
	return sources
}
