package mcp

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"image"
	_ "image/jpeg" // for their sizes
	_ "image/png"
	"net/http"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/files"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/text"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	defaultLines = 2000
	// A model's API refuses an image past these, and with it the rest of the conversation.
	maxImage, maxSide = 3_750_000, 8000
)

// view shows a file from the line first on. A limit of 0 is the default.
func view(f files.File, first, limit int) (reply, error) {
	kind := http.DetectContentType(f.Data)
	if !f.IsDir && slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) && isBinary(string(f.Data)) {
		return viewImage(f, kind)
	}
	content := text.Read(f.Data)
	if isBinary(content) {
		start := hex.Dump(f.Data[:min(len(f.Data), 256)])
		return say("%s[a binary file of %d bytes, of type %s; a command can show more of it]", start, f.Size, kind), nil
	}
	lines := slices.Collect(strings.Lines(content))
	total := len(lines)
	if !f.IsPart {
		lines = lines[min(first-1, total):]
	} else if total > 1 && len(f.Data) >= wire.FilePart {
		lines = lines[:total-1] // which is not whole
	}
	switch {
	case len(lines) > 0:
	case f.IsPart:
		return reply{}, fmt.Errorf("it has fewer than %d lines", first)
	case total > 0:
		return reply{}, fmt.Errorf("it has only %s", ui.Count(total, "line"))
	default:
		return say("[empty]"), nil
	}

	page, shown := number(lines[:min(len(lines), cmp.Or(limit, defaultLines))], first, !f.IsDir)
	switch next := first + shown; {
	case f.IsPart && (shown < len(lines) || len(f.Data) >= wire.FilePart):
		page += fmt.Sprintf("[lines %d to %d of a file of %s; go on with offset %d]", first, next-1, ui.Bytes(f.Size), next)
	case !f.IsPart && next <= total:
		page += fmt.Sprintf("[lines %d to %d of %d; go on with offset %d]", first, next-1, total, next)
	}
	return reply{text: page}, nil
}

// number lays out as many of lines as a reply has room for. They stay as they
// are, control characters and all, since an edit must be able to quote them.
func number(lines []string, first int, withNumbers bool) (_ string, shown int) {
	var page strings.Builder
	for _, line := range lines {
		line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
		if line = strings.ToValidUTF8(shorten(line, maxLine), "\uFFFD") + "\n"; withNumbers {
			line = fmt.Sprintf("%6d\t%s", first+shown, line)
		}
		if page.Len()+len(line) > maxText {
			break
		}
		page.WriteString(line)
		shown++
	}
	return page.String(), shown
}

// isBinary judges as git does.
func isBinary(content string) bool {
	return strings.Contains(content[:min(len(content), 8000)], "\x00")
}

func viewImage(f files.File, kind string) (reply, error) {
	const cure = "make a smaller copy with a command, and read that"
	if f.IsPart || len(f.Data) > maxImage {
		return reply{}, hint.With(fmt.Errorf("an image of %d bytes is over the limit of %d", f.Size, maxImage), cure)
	}
	about := fmt.Sprintf("%s, %d bytes", kind, len(f.Data))
	if kind == "image/png" || kind == "image/jpeg" {
		size, _, err := image.DecodeConfig(bytes.NewReader(f.Data))
		if err != nil {
			return reply{}, fmt.Errorf("the image is damaged: %w", err)
		}
		if max(size.Width, size.Height) > maxSide {
			return reply{}, hint.With(fmt.Errorf("an image of %dx%d is over the limit of %d pixels a side", size.Width, size.Height, maxSide), cure)
		}
		about += fmt.Sprintf(", %dx%d", size.Width, size.Height)
	}
	return reply{text: "[" + about + "]", image: &sdk.ImageContent{Data: f.Data, MIMEType: kind}}, nil
}
