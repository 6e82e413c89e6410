package forget

import (
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/text"
)

// textDigest matches one text. Filter is 16 bits of a rolling hash, so the digest is
// computed at only one in 65,536 offsets.
type textDigest struct {
	Bytes  int    `json:"bytes"`
	Filter uint16 `json:"filter"`
	Digest string `json:"digest"`
}

// minBinaryMatch is the shortest text that a binary file is unlikely to contain by chance.
const minBinaryMatch = 8

// Texts returns the rule that forgets each of texts, in any case.
func Texts(texts []string) (Rule, error) {
	r := newRule()
	for _, s := range texts {
		if strings.TrimSpace(s) == "" || strings.ContainsAny(s, "\r\n\x00") {
			return r, hint.With(errors.New("the text to forget must be one line, and not blank"), "repeat --match for each line")
		}
		s = fold(s)
		var sum uint32
		for i := range len(s) {
			sum = sum*rollingBase + uint32(s[i])
		}
		r.Texts = append(r.Texts, textDigest{len(s), filterOf(sum), r.digest("text", s)})
	}
	return r, nil
}

// fold makes texts equal that differ in case, in how a character is stored, or in
// the kind and number of spaces between words.
func fold(s string) string {
	var afterSpace bool
	return strings.Map(func(c rune) rune {
		wasSpace := afterSpace
		switch afterSpace = c == '\t' || unicode.Is(unicode.Zs, c); {
		case !afterSpace:
			return unicode.ToLower(unicode.ToUpper(c))
		case wasSpace:
			return -1
		}
		return ' '
	}, norm.NFC.String(text.Readable(s)))
}

const rollingBase = 16777619

func filterOf(sum uint32) uint16 { return uint16(sum * rollingBase >> 16) }

// occursIn reports whether s holds one of r's texts that is at least shortest bytes.
func (r Rule) occursIn(s string, shortest int) bool {
	if len(r.Texts) == 0 {
		return false
	}
	s = fold(s)
	return slices.ContainsFunc(r.Texts, func(n textDigest) bool {
		if n.Bytes < shortest || n.Bytes > len(s) {
			return false
		}
		sum, leaving := uint32(0), uint32(1)
		for i := range n.Bytes {
			sum, leaving = sum*rollingBase+uint32(s[i]), leaving*rollingBase
		}
		for end := n.Bytes; ; end++ {
			if filterOf(sum) == n.Filter && r.digest("text", s[end-n.Bytes:end]) == n.Digest {
				return true
			}
			if end == len(s) {
				return false
			}
			sum = sum*rollingBase + uint32(s[end]) - leaving*uint32(s[end-n.Bytes])
		}
	})
}

// occursInName reports whether a path holds one of r's texts. It ignores the
// standard folders and files, or forgetting "facts" would erase a whole folder.
func (r Rule) occursInName(file string) bool {
	if len(r.Texts) == 0 {
		return false
	}
	for _, folder := range notes.Folders() {
		if rest, ok := strings.CutPrefix(file, folder+"/"); ok {
			file = rest
			break
		}
	}
	if file == notes.ReadmePath || file == ".gitkeep" {
		return false
	}
	stem := strings.TrimSuffix(file, path.Ext(file))
	return r.occursIn(stem, 0) || r.occursIn(file, len(file)-len(stem)+1)
}

// Line is an erased line. Scripts depend on its JSON.
type Line struct {
	Path string `json:"path"`
	// Line is 0 for a line that is only in the history.
	Line int    `json:"line"`
	Text string `json:"text"`
}

// scrub returns a file without the lines that r matches, and those lines. A timeline event
// is erased with all of its lines. isLeft is false for a binary file that must be deleted.
func (r Rule) scrub(data []byte, inTimeline bool, entries map[string]bool) (left []byte, erasedLines []Line, isLeft bool) {
	s, format := text.Decode(data)
	if strings.Contains(s, "\x00") {
		// Without its zeros, UTF-16 that lacks a byte order mark can be read too.
		return data, nil, !r.occursIn(strings.ReplaceAll(s, "\x00", ""), minBinaryMatch)
	}
	byEntry := inTimeline && len(entries) > 0
	if !byEntry && !r.occursIn(s, 0) {
		return data, nil, true
	}
	matches := func(line string) bool {
		return r.occursIn(line, 0) || byEntry && entries[r.entry(line)]
	}
	var kept strings.Builder
	lines := slices.Collect(strings.Lines(s))
	for start, end := 0, 0; start < len(lines); start = end {
		isSection := byEntry && strings.HasPrefix(lines[start], "## ") && entries[r.section(lines[start])]
		switch end = start + 1; {
		case isSection:
			end = r.sectionEnd(lines, start, entries)
		case inTimeline:
			end = itemEnd(lines, start)
		}
		if !isSection && !slices.ContainsFunc(lines[start:end], matches) {
			kept.WriteString(strings.Join(lines[start:end], ""))
			continue
		}
		for at := start; at < end; at++ {
			if line := strings.TrimSpace(text.Readable(lines[at])); line != "" {
				erasedLines = append(erasedLines, Line{Line: at + 1, Text: line})
			}
		}
	}
	return format.Encode(kept.String()), erasedLines, true
}
