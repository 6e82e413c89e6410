// Package text reads text, and edits it without touching the bytes around the edit.
//
// The encoding is never guessed. A byte order mark selects UTF-16 or UTF-8, and a file without
// one is UTF-8. A byte that is not UTF-8 survives every edit, and is shown as its Windows-1252
// character. So a file in any other character set may be shown wrongly, but is never corrupted.
package text

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The byte order marks.
const (
	markUTF8    = "\xef\xbb\xbf"
	markUTF16LE = "\xff\xfe"
	markUTF16BE = "\xfe\xff"
)

// Format is a file's encoding and line ending. The zero Format is UTF-8 with LF.
type Format struct {
	mark    string
	newline string // if every line ends in it, and it is not "\n"
}

// Read returns data as valid UTF-8, to be shown or searched. Its lines are those of Decode.
func Read(data []byte) string {
	s, _ := Decode(data)
	return Readable(s)
}

// Decode returns data as a string to edit, with LF, and a Format whose Encode
// gives back exactly data. To that end, mixed line endings and bytes that are
// not UTF-8 stay as they are, and so does the whole of damaged UTF-16.
func Decode(data []byte) (string, Format) {
	s, f := string(data), Format{}
	for _, mark := range []string{markUTF8, markUTF16LE, markUTF16BE} {
		if strings.HasPrefix(s, mark) {
			decoded, _, _ := transform.String(unicode.BOMOverride(transform.Nop), s)
			if marked := (Format{mark: mark}); bytes.Equal(marked.Encode(decoded), data) {
				s, f = decoded, marked
			}
			break
		}
	}
	switch returns := strings.Count(s, "\r"); {
	case returns == 0:
		return s, f
	case !strings.Contains(s, "\n"):
		f.newline = "\r"
	case returns == strings.Count(s, "\r\n") && returns == strings.Count(s, "\n"):
		f.newline = "\r\n"
	default:
		return s, f
	}
	return strings.ReplaceAll(s, f.newline, "\n"), f
}

// IsBinary reports whether the result of Decode would have a NUL. It copies nothing but UTF-16.
func IsBinary(data []byte) bool {
	if bytes.HasPrefix(data, []byte(markUTF16LE)) || bytes.HasPrefix(data, []byte(markUTF16BE)) {
		s, _ := Decode(data)
		return strings.Contains(s, "\x00")
	}
	return bytes.IndexByte(data, 0) >= 0
}

// Encode saves s in the format.
func (f Format) Encode(s string) []byte {
	if f.newline != "" {
		s = strings.ReplaceAll(s, "\n", f.newline)
	}
	order := unicode.LittleEndian
	switch f.mark {
	case "", markUTF8:
		return []byte(f.mark + s)
	case markUTF16BE:
		order = unicode.BigEndian
	}
	wide, _ := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(Readable(s)) // UTF-16 has every character
	return []byte(f.mark + wide)
}

// KeepEndings restores the CRLF endings in s, a string from Decode, and returns it
// with a Format that leaves line endings unchanged.
func (f Format) KeepEndings(s string) (string, Format) {
	if f.newline == "\r\n" {
		s = strings.ReplaceAll(s, "\n", f.newline)
	}
	return s, Format{mark: f.mark}
}

// Readable returns a string from Decode, or a part of one, as valid UTF-8.
func Readable(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(s[0])
		}
		out.WriteRune(r)
		s = s[size:]
	}
	return out.String()
}

// Spell encodes added for insertion in into, a string from Decode: as Windows-1252 if
// into is in that encoding. If Windows-1252 lacks one of the characters, fits is false
// and added stays UTF-8, which Readable can tell apart from the bytes around it.
func Spell(added, into string) (spelled string, fits bool) {
	if !isEightBit(into) {
		return added, true
	}
	return inWindows1252(added)
}

// isEightBit reports whether s has non-ASCII bytes, none of which are valid UTF-8.
func isEightBit(s string) bool {
	return !utf8.ValidString(s) && utf8.RuneCountInString(s) == len(s)
}

func inWindows1252(s string) (spelled string, fits bool) {
	spelled, err := charmap.Windows1252.NewEncoder().String(s)
	if err != nil || Readable(spelled) != s { // as "Ã©" would be read as "é"
		return s, false
	}
	return spelled, true
}

// Replace returns the file old with its text replaced by content, which may be an edited
// result of Read. Unchanged lines keep their bytes, and new lines get the file's format.
func Replace(old []byte, content string) []byte {
	s, format := Decode(old)
	saved := map[string][]string{}
	for line := range strings.Lines(s) {
		read := Readable(trimEnding(line))
		saved[read] = append(saved[read], line)
	}
	eightBit := isEightBit(s)
	var out strings.Builder
	for line := range strings.Lines(content) {
		body, ending := trimEnding(line), "\n"
		if same := saved[body]; len(same) > 0 {
			saved[body] = same[1:]
			body = trimEnding(same[0])
			if strings.HasSuffix(same[0], "\r\n") {
				ending = "\r\n"
			}
		} else if eightBit {
			body, _ = inWindows1252(body)
		}
		if !strings.HasSuffix(line, "\n") {
			ending = ""
		}
		out.WriteString(body + ending)
	}
	return format.Encode(out.String())
}

// trimEnding returns a line without its LF or CRLF.
func trimEnding(line string) string {
	if rest, ok := strings.CutSuffix(line, "\n"); ok {
		return strings.TrimSuffix(rest, "\r")
	}
	return line
}
