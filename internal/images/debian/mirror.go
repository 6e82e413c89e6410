package debian

import (
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"pault.ag/go/debian/control"

	"github.com/sandbox/sandbox/internal/hint"
)

// DefaultMirror serves hosts that name no mirror of their own.
const DefaultMirror = "https://cloudfront.debian.net/debian"

// Mirror returns the first of: chosen (the value of SANDBOX_DEBIAN_MIRROR), the mirror of the
// Debian system whose root is host, and DefaultMirror.
func Mirror(host fs.FS, chosen string) (string, error) {
	if chosen == "" {
		chosen = aptMirror(host)
	}
	if !isWeb(chosen) {
		err := fmt.Errorf("SANDBOX_DEBIAN_MIRROR is not an http or https URL")
		return "", hint.With(err, "set it to the directory that holds dists/, such as %s", DefaultMirror)
	}
	return strings.TrimRight(chosen, "/"), nil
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

func aptMirror(host fs.FS) string {
	release, _ := fs.ReadFile(host, "etc/os-release")
	if !slices.Contains(strings.Fields(strings.ReplaceAll(string(release), `"`, "")), "ID=debian") {
		return DefaultMirror
	}
	own := []string{"etc/apt/sources.list", "etc/apt/sources.list.d/debian.sources"}
	others, _ := fs.Glob(host, "etc/apt/sources.list.d/*")
	for _, file := range slices.Concat(own, others) {
		for _, s := range readSources(host, file) {
			// Only the signing key tells Debian's archive from another vendor's.
			isDebian := strings.Contains(s.options, "debian-archive-keyring") ||
				slices.Contains(own, file) && !strings.Contains(strings.ToLower(s.options), "signed-by")
			isMain := slices.Contains(s.components, "main") &&
				slices.ContainsFunc(s.suites, func(suite string) bool { return !strings.ContainsAny(suite, "-/") })
			if at := slices.IndexFunc(s.uris, isWeb); isDebian && isMain && at >= 0 {
				return s.uris[at]
			}
		}
	}
	return DefaultMirror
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
