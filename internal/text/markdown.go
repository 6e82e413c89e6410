package text

import "strings"

// Frontmatter returns the lines between a leading "---" and the next, and the
// offset at which the body starts. Without a closed block that offset is 0.
func Frontmatter(s string) (block string, body int) {
	start, offset := 0, 0
	for line := range strings.Lines(s) {
		rule := strings.TrimRight(line, " \t\r\n")
		switch {
		case offset == 0 && rule != "---":
			return "", 0
		case offset == 0:
			start = len(line)
		case rule == "---" || rule == "...":
			return s[start:offset], offset + len(line)
		}
		offset += len(line)
	}
	return "", 0
}

// Terminated returns s with a newline at its end, unless it is empty.
func Terminated(s string) string {
	if s == "" || strings.HasSuffix(s, "\n") {
		return s
	}
	return s + "\n"
}
