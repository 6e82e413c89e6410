package mcp

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/text"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

// apply returns the file after the edit, and what to tell the client. No byte
// outside the replaced text changes.
func (in editInput) apply(data []byte) (_ []byte, done string, _ error) {
	content, format := text.Decode(data)
	from, to := in.inEndingsOf(content, format)
	if !strings.Contains(content, from) {
		from, _ = text.Spell(from, content)
	}
	to, fits := text.Spell(to, content)
	n := strings.Count(content, from)
	at := strings.Index(content, from)
	switch {
	case isBinary(content):
		return nil, "", hint.With(fmt.Errorf("%s is not text", in.Path), "change it with a command, or replace it with write_file")
	case from == "":
		return nil, "", hint.With(errors.New("old_text is empty"), "to make or fill a file, use write_file")
	case from == to:
		return nil, "", errors.New("old_text and new_text are the same")
	case n == 0:
		return nil, "", hint.With(fmt.Errorf("%s does not have old_text", in.Path), "%s", nearMiss(text.Readable(content), in.OldText))
	case !in.ReplaceAll && strings.LastIndex(content, from) != at: // two may overlap, and count as one
		err := fmt.Errorf("%s has old_text more than once, first on line %d and last on line %d", in.Path, lineOf(content, at), lineOf(content, strings.LastIndex(content, from)))
		return nil, "", hint.With(err, "add some of the text around the one that you mean, or set replace_all")
	case !fits:
		return nil, "", hint.With(fmt.Errorf("the encoding of %s lacks a character of new_text", in.Path), "convert the file first, as with iconv")
	case len(content)+n*(len(to)-len(from)) > wire.MaxFile:
		return nil, "", fmt.Errorf("that would take %s over the limit of %d MiB", in.Path, wire.MaxFile>>20)
	}
	content = strings.ReplaceAll(content, from, to)

	const around, most = 2, 20
	lines, line := slices.Collect(strings.Lines(text.Readable(content))), lineOf(content, at)
	first := max(1, line-around)
	page, _ := number(lines[min(first-1, len(lines)):min(line+min(strings.Count(to, "\n"), most)+around, len(lines))], first, true)
	return format.Encode(content), fmt.Sprintf("Replaced %s in %s.\n%s", ui.Count(n, "occurrence"), oneLine(in.Path), page), nil
}

// inEndingsOf returns the old and the new text with the line endings of content.
// That has LF if the file's were all alike, and otherwise the file's own.
func (in editInput) inEndingsOf(content string, format text.Format) (from, to string) {
	lf := strings.NewReplacer("\r\n", "\n")
	switch crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n"); {
	case slices.Contains(format.Encode("\n"), '\r'):
		return lf.Replace(in.OldText), lf.Replace(in.NewText)
	case !strings.Contains(content, in.OldText) && strings.Contains(content, crlf.Replace(in.OldText)):
		return crlf.Replace(in.OldText), crlf.Replace(in.NewText)
	default:
		return in.OldText, in.NewText
	}
}

// nearMiss guesses why content does not have want.
func nearMiss(content, want string) string {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	if squeezed := squeeze(want); squeezed != "" && strings.Contains(squeeze(content), squeezed) {
		return "it has that text with other spaces, tabs or line breaks; read it again, and copy them exactly"
	}
	return "read it again, and copy the text without the line numbers"
}

func lineOf(content string, offset int) int { return 1 + strings.Count(content[:offset], "\n") }
