package notes

import (
	"net/url"
	"strings"

	"github.com/sandbox/sandbox/internal/text"
)

// link is a [[wiki link]], or a Markdown link to a file in the vault.
type link struct {
	target     string // without any heading or label
	markdown   bool
	line       int
	start, end int // of the target as written, in the note's source
}

func (l link) String() string {
	if l.markdown {
		return "(" + l.target + ")"
	}
	return "[[" + l.target + "]]"
}

// findLinks returns the links in s, whose body starts at the given offset.
// Nothing inside code is a link.
func findLinks(s string, body int) []link {
	var links []link
	var blocks codeBlocks
	offset, number := 0, 0
	for line := range strings.Lines(s) {
		number++
		if (offset < body || !blocks.isCode(line)) && strings.Contains(line, "[") {
			for _, l := range linksInLine(line) {
				l.target, l.line, l.start, l.end = text.Readable(l.target), number, l.start+offset, l.end+offset
				links = append(links, l)
			}
		}
		offset += len(line)
	}
	return links
}

// codeBlocks tracks fenced and indented code blocks, line by line.
type codeBlocks struct {
	fence             string
	inList, paragraph bool
}

func (c *codeBlocks) isCode(line string) bool {
	rest := strings.TrimSpace(strings.TrimLeft(line, " \t>"))
	indented := strings.HasPrefix(line, "    ") || strings.HasPrefix(line, "\t")
	switch {
	case c.fence != "":
		if strings.HasPrefix(rest, c.fence) && strings.Trim(rest, c.fence[:1]) == "" {
			c.fence = ""
		}
		return true
	case rest == "":
		c.paragraph = false
		return false
	case indented && !c.inList && !c.paragraph:
		return true
	}
	marker, item, _ := strings.Cut(rest, " ")
	if m := strings.TrimLeft(marker, "0123456789"); marker == "-" || marker == "*" || marker == "+" || m != marker && (m == "." || m == ")") {
		c.inList, rest = true, strings.TrimSpace(item)
	} else if !c.paragraph && line[0] != ' ' && line[0] != '\t' {
		c.inList = false
	}
	if strings.HasPrefix(rest, "```") || strings.HasPrefix(rest, "~~~") {
		if info := strings.TrimLeft(rest, rest[:1]); !strings.Contains(info, "`") {
			c.fence = rest[:len(rest)-len(info)]
		}
	}
	c.paragraph = c.fence == "" && !strings.HasPrefix(rest, "#")
	return c.fence != ""
}

// longestLink bounds the look ahead, so a line full of brackets is still read in linear time.
const longestLink = 1024

func linksInLine(line string) []link {
	var links []link
	add := func(l link, at int) {
		if l.target != "" {
			l.start, l.end = l.start+at, l.end+at
			links = append(links, l)
		}
	}
	// A definition, as in "[label]: target", but not a footnote.
	if label, rest, ok := strings.Cut(line, "]: "); ok && strings.LastIndex(label, "[") == 0 && !strings.HasPrefix(label, "[^") {
		if l, after := destination(rest); strings.Contains(l.target, ".") && strings.IndexAny(strings.TrimSpace(after)+`"`, `"'(`) == 0 {
			add(l, len(line)-len(rest))
			return links
		}
	}
	for i := 0; i < len(line); i++ {
		switch ahead := line[i:min(len(line), i+longestLink)]; {
		case line[i] == '\\':
			i++
		case line[i] == '`':
			i += codeSpan(ahead) - 1
		case strings.HasPrefix(ahead, "[["):
			if inner, _, closed := strings.Cut(ahead[2:], "]]"); closed && !strings.Contains(inner, "[") {
				add(wikiLink(inner), i+2)
				i += len(inner) + 3
			}
		case strings.HasPrefix(ahead, "]("):
			if l, after := destination(ahead[2:]); strings.IndexAny(strings.TrimSpace(after), `)"'`) == 0 {
				add(l, i+2)
			}
		}
	}
	return links
}

// codeSpan returns the length of the code span at the start of s, or of the opening
// backticks if the span is never closed.
func codeSpan(s string) int {
	ticks := func(s string) int { return len(s) - len(strings.TrimLeft(s, "`")) }
	open := ticks(s)
	for i := open; i < len(s); i++ {
		n := ticks(s[i:])
		if i += n; n == open {
			return i
		}
	}
	return open
}

func wikiLink(inner string) link {
	if end := strings.IndexAny(inner, "|#"); end >= 0 {
		inner = strings.TrimSuffix(inner[:end], `\`) // a table needs "\|"
	}
	target := strings.TrimSpace(inner)
	start := strings.Index(inner, target)
	return link{target: target, start: start, end: start + len(target)}
}

// destination parses the start of s as the destination of a Markdown link, and returns
// the rest. The target is empty if the destination is not a file in the vault.
func destination(s string) (l link, rest string) {
	l.markdown = true
	if end := strings.Index(s, ">"); strings.HasPrefix(s, "<") && end > 0 {
		l.start, l.end, rest = 1, end, s[end+1:]
	} else {
		for open := 0; l.end < len(s) && s[l.end] > ' ' && (s[l.end] != ')' || open > 0); l.end++ {
			open += strings.Count(s[l.end:l.end+1], "(") - strings.Count(s[l.end:l.end+1], ")")
		}
		rest = s[l.end:]
	}
	if cut := strings.IndexAny(s[l.start:l.end], "#?"); cut >= 0 {
		l.end = l.start + cut
	}
	written := s[l.start:l.end]
	if first, _, _ := strings.Cut(written, "/"); strings.Contains(first, ":") || strings.HasPrefix(written, "//") {
		return l, rest
	}
	var err error
	if l.target, err = url.PathUnescape(written); err != nil {
		l.target = written
	}
	return l, rest
}
