// Package text reads text however it was saved, and writes it back the same way.
package text

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

type charset int

const (
	plain charset = iota // UTF-8, or bytes that are left as they are
	withBOM
	utf16LE
	utf16BE
	bareUTF16LE
	bareUTF16BE
	windows1252
)

func (c charset) encoding() encoding.Encoding {
	switch c {
	case withBOM:
		return unicode.UTF8BOM
	case utf16LE:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case utf16BE:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case bareUTF16LE:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bareUTF16BE:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case windows1252:
		return charmap.Windows1252
	default:
		return encoding.Nop
	}
}

// Format is how a text was saved. The zero Format is UTF-8 with LF.
type Format struct {
	charset charset
	newline string // if every line ends in it, and it is not "\n"
}

func sniff(data []byte) charset {
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return withBOM
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return utf16LE
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return utf16BE
	case len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return bareUTF16LE
	case len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return bareUTF16BE
	case utf8.Valid(data), bytes.ContainsFunc(data, func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError }):
		return plain // a stray byte does not make UTF-8 something else
	default:
		return windows1252
	}
}

// UTF8 returns data, or its transcoding if it is in another character set.
func UTF8(data []byte) []byte {
	data, _ = transcode(data)
	return data
}

func transcode(data []byte) ([]byte, charset) {
	if c := sniff(data); c != plain {
		if decoded, err := c.encoding().NewDecoder().Bytes(data); err == nil {
			if back, err := c.encoding().NewEncoder().Bytes(decoded); err == nil && bytes.Equal(back, data) {
				return decoded, c
			}
		}
	}
	return data, plain
}

// Decode returns data as UTF-8 with LF, and a Format whose Encode gives back
// exactly data. To that end, mixed line endings stay as they are.
func Decode(data []byte) (string, Format) {
	data, c := transcode(data)
	s, f := string(data), Format{charset: c}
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

// Holds reports whether the format has every character of s.
func (f Format) Holds(s string) bool {
	_, err := f.charset.encoding().NewEncoder().String(s)
	return err == nil
}

// Encode saves s in the format, or in UTF-8 if the format lacks one of its characters.
func (f Format) Encode(s string) []byte {
	if f.newline != "" {
		s = strings.ReplaceAll(s, "\n", f.newline)
	}
	data, err := f.charset.encoding().NewEncoder().Bytes([]byte(s))
	if err != nil || f.charset != windows1252 && !utf8.ValidString(s) {
		return []byte(s)
	}
	return data
}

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
