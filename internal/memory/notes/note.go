// Package notes parses, checks and searches a folder of Markdown notes. It only
// reads: an operation that changes notes returns [Edits].
package notes

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/text"
)

// Note is one Markdown file.
type Note struct {
	Path    string // from the top of the vault
	ID      string // from the frontmatter, else its name
	Type    string
	Aliases []string
	Text    string // the whole file, as text.Read gives it

	source      string // Text with its original bytes; edits start from this
	format      text.Format
	body        int              // offset in Text
	fields      map[string]field // of the frontmatter
	syntaxError *Problem         // a syntax error in the frontmatter
	links       []link           // with offsets in source
}

// Body returns the text after the frontmatter.
func (n *Note) Body() string { return n.Text[n.body:] }

// field is a top-level key of frontmatter.
type field struct {
	line   int
	values []string
	list   bool // or a mapping: anything but one value
}

func (f field) value() string {
	if len(f.values) == 0 || f.list {
		return ""
	}
	return f.values[0]
}

const indexName = "_index"

func isNote(p string) bool {
	ext := path.Ext(p)
	return strings.EqualFold(ext, ".md") || strings.EqualFold(ext, ".markdown")
}

func isConflictCopy(p string) bool {
	_, ok := git.ConflictOf(p)
	return ok
}

// linkPath returns the path that links use: without a note's extension, and the
// folder in place of its _index.md.
func linkPath(p string) string {
	if !isNote(p) {
		return p
	}
	return strings.TrimSuffix(strings.TrimSuffix(p, path.Ext(p)), "/"+indexName)
}

// Name returns the default id of the file at p, which comes from its path.
func Name(p string) string { return path.Base(linkPath(p)) }

func parse(p string, data []byte) *Note {
	n := parseText(p, data)
	_, body := text.Frontmatter(n.source)
	n.links = findLinks(n.source, body)
	return n
}

// parseText is parse without the links.
func parseText(p string, data []byte) *Note {
	n := &Note{Path: p}
	n.source, n.format = text.Decode(data)
	n.Text = text.Readable(n.source)
	var block string
	block, n.body = text.Frontmatter(n.Text)
	var err error
	if n.fields, err = parseFields(block); err != nil {
		n.fields, n.syntaxError = skimFields(block), yamlProblem(p, err)
	}
	if first, _, _ := strings.Cut(n.Text, "\n"); n.body == 0 && strings.TrimSpace(first) == "---" {
		n.syntaxError = &Problem{BadFrontmatter, p, 1, `no "---" closes it`}
	}
	n.ID, n.Type, n.Aliases = n.fields["id"].value(), n.fields["type"].value(), n.fields["aliases"].values
	if n.ID == "" {
		n.ID = Name(p)
	}
	return n
}

// parseFields takes values as they are written, so `id: 007` is not a number.
func parseFields(block string) (map[string]field, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte("\n"+block), &doc); err != nil || len(doc.Content) == 0 { // the newline stands for "---"
		return nil, err
	}
	top := doc.Content[0]
	if top.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: it is not made of `key: value` lines", top.Line)
	}
	fields := map[string]field{}
	for i := 0; i+1 < len(top.Content); i += 2 {
		key, value := top.Content[i], top.Content[i+1]
		if _, repeated := fields[key.Value]; repeated {
			return nil, fmt.Errorf("line %d: %s is set twice", key.Line, key.Value)
		}
		f := field{line: key.Line, list: value.Kind != yaml.ScalarNode}
		for _, item := range append(value.Content, value) {
			if item.Kind == yaml.ScalarNode && item.Value != "" && item.Tag != "!!null" {
				f.values = append(f.values, item.Value)
			}
		}
		fields[key.Value] = f
	}
	return fields, nil
}

func yamlProblem(p string, err error) *Problem {
	problem := &Problem{BadFrontmatter, p, 2, strings.TrimPrefix(err.Error(), "yaml: ")}
	place, cause, _ := strings.Cut(problem.Message, ": ")
	if line, err := strconv.Atoi(strings.TrimPrefix(place, "line ")); err == nil {
		problem.Line, problem.Message = line, cause
	}
	if strings.HasPrefix(problem.Message, "mapping values are not allowed") {
		problem.Message = `a value that holds ": " needs quotes`
	}
	return problem
}

// skimFields reads common forms of frontmatter line by line. It tolerates invalid
// YAML, and is fast enough to run on every note in a search.
func skimFields(block string) map[string]field {
	fields, number, key := map[string]field{}, 1, ""
	for line := range strings.Lines(block) {
		number++
		f := fields[key]
		value, isItem := strings.CutPrefix(strings.TrimSpace(line), "- ")
		if !isItem {
			name, rest, ok := strings.Cut(line, ":")
			if !ok || strings.ContainsAny(line[:1], " \t#") {
				continue
			}
			key, f = strings.TrimSpace(name), field{line: number}
			value, _, _ = strings.Cut(rest, " #")
		}
		items := []string{strings.TrimSpace(value)}
		inner, isFlow := strings.CutPrefix(items[0], "[")
		if isFlow {
			items = strings.Split(strings.TrimSuffix(inner, "]"), ",")
		}
		for _, item := range items {
			if item = strings.Trim(item, ` "'`); item != "" {
				f.values = append(f.values, item)
			}
		}
		f.list = isItem || isFlow
		fields[key] = f
	}
	return fields
}

// setField returns s, whose frontmatter is that of n, with a new value for key.
// It touches one line, so even frontmatter that is broken elsewhere survives.
func (n *Note) setField(s, key, value string) string {
	f := n.fields[key]
	lines := strings.SplitAfter(s, "\n")
	if f.value() == "" || f.line > len(lines) {
		return s
	}
	name, rest, _ := strings.Cut(lines[f.line-1], ":")
	for _, quote := range []string{`"`, `'`, ""} {
		old := quote + f.value() + quote
		if !strings.Contains(rest, old) {
			old, _ = text.Spell(old, rest)
		}
		if strings.TrimSpace(name) == key && strings.Contains(rest, old) {
			spelled, _ := text.Spell(scalar(value), s)
			lines[f.line-1] = name + ":" + strings.Replace(rest, old, spelled, 1)
			break
		}
	}
	return strings.Join(lines, "")
}

// scalar returns s as YAML, quoted if it has to be.
func scalar(s string) string {
	if out, err := yaml.Marshal(&yaml.Node{Kind: yaml.ScalarNode, Value: s}); err == nil && strings.Count(string(out), "\n") == 1 {
		return strings.TrimSpace(string(out))
	}
	return strconv.Quote(s)
}

func header(id, kind string) string {
	return fmt.Sprintf("---\nid: %s\ntype: %s\naliases: []\n---\n", scalar(id), kind)
}
