package dockerfile

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// sources are the patterns of what a Dockerfile takes from its context, split at each "/". An empty one is the whole context.
type sources [][]string

var everything = sources{{}}

// findSources errs only towards more files: whatever it cannot read for certain stands for all.
// So an edit of the project's source does not start a builder unless the image may hold that file.
func findSources(text string) (all sources) {
	instruction := ""
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff") + "\nEND") {
		line = strings.TrimRight(line, " \t\r\n")
		if comment, isComment := strings.CutPrefix(strings.TrimSpace(line), "#"); isComment || line == "" {
			if changesSyntax(comment) {
				return everything
			}
			continue
		}
		if begun, goesOn := strings.CutSuffix(line, `\`); goesOn {
			instruction += begun
			continue
		}
		for _, source := range sourcesOf(instruction + line) {
			if strings.ContainsAny(source, `$"'\`) || strings.Contains(source, "**") {
				return everything
			}
			all = append(all, strings.FieldsFunc(path.Clean("/"+source), func(r rune) bool { return r == '/' }))
		}
		instruction = ""
	}
	return all
}

// changesSyntax reports whether a comment is a directive for another escape character, or another language.
func changesSyntax(comment string) bool {
	key, value, _ := strings.Cut(strings.ToLower(comment), "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	return key == "escape" && value != `\` || key == "syntax" && !strings.Contains(value, "docker/dockerfile")
}

func sourcesOf(instruction string) (found []string) {
	words := strings.Fields(instruction)
	if len(words) > 0 && strings.EqualFold(words[0], "ONBUILD") { // a later stage may start from this one
		words = words[1:]
	}
	if len(words) < 2 {
		return nil
	}
	flags := slices.IndexFunc(append(slices.Clone(words[1:]), ""), func(word string) bool { return !strings.HasPrefix(word, "--") })
	options, args := words[1:1+flags], words[1+flags:]
	switch keyword := strings.ToUpper(words[0]); {
	case keyword != "RUN" && keyword != "COPY" && keyword != "ADD":
		return nil
	case strings.ContainsAny(strings.Join(options, ""), `"'`):
		return []string{"."}
	case keyword == "RUN":
		for _, option := range options {
			if mount, isMount := strings.CutPrefix(option, "--mount="); isMount {
				found = append(found, sourceOfMount(mount)...)
			}
		}
		return found
	case slices.ContainsFunc(options, func(option string) bool {
		return strings.HasPrefix(option, "--from=") && !strings.Contains(option, "$")
	}):
		return nil
	}
	var list []string
	if at := strings.Index(instruction, "["); len(args) > 0 && args[0][0] == '[' && json.Unmarshal([]byte(instruction[at:]), &list) == nil {
		args = list
	}
	return slices.DeleteFunc(args[:max(0, len(args)-1)], func(source string) bool {
		return strings.HasPrefix(source, "<<") || strings.HasPrefix(source, "https://") || strings.HasPrefix(source, "http://")
	})
}

func sourceOfMount(mount string) []string {
	source := "."
	for field := range strings.SplitSeq(mount, ",") {
		key, value, _ := strings.Cut(field, "=")
		switch key, isPlain := strings.ToLower(key), value != "" && !strings.Contains(value, "$"); {
		case key == "source" || key == "src":
			source = value
		case isPlain && (key == "from" || key == "type" && !strings.EqualFold(value, "bind")):
			return nil
		}
	}
	return []string{source}
}

// touch reports whether a file is a source, lies in one, or is where a source expects a folder.
func (s sources) touch(name string) bool {
	parts := strings.Split(name, "/")
	return slices.ContainsFunc(s, func(source []string) bool { return beginAlike(source, parts) })
}

// leadThrough reports whether a builder would follow name if it were a link.
func (s sources) leadThrough(name string) bool {
	parts := strings.Split(name, "/")
	return slices.ContainsFunc(s, func(source []string) bool { return len(parts) <= len(source) && beginAlike(source, parts) })
}

func beginAlike(patterns, parts []string) bool {
	for i := range min(len(patterns), len(parts)) {
		if matches, err := path.Match(patterns[i], parts[i]); !matches && err == nil && patterns[i] != parts[i] {
			return false
		}
	}
	return true
}
