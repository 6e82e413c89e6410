package mcp

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/files"
	"github.com/sandbox/sandbox/internal/wire"
)

func whole(data string) files.File {
	return files.File{FileInfo: wire.FileInfo{Size: int64(len(data))}, Data: []byte(data)}
}

func part(data string) files.File {
	return files.File{FileInfo: wire.FileInfo{Size: 1 << 30, IsPart: true}, Data: []byte(data)}
}

func TestView(t *testing.T) {
	picture := func(width int) string {
		var data bytes.Buffer
		if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 1))); err != nil {
			t.Fatal(err)
		}
		return data.String()
	}
	for _, c := range []struct {
		file         files.File
		first, limit int
		ending       string
	}{
		{whole(""), 1, 0, "[empty]"},
		{whole("\xef\xbb\xbfa\r\nb"), 1, 0, "     1\ta\n     2\tb\n"},
		{whole("\xff\xfe\xe9\x00"), 1, 0, "1\té\n"},
		{whole("a\nb\nc\n"), 2, 1, "     2\tb\n[lines 2 to 2 of 3; go on with offset 3]"},
		{whole("a\nb\nc\n"), 4, 0, "it has only 3 lines"},
		{whole(strings.Repeat("語", 1000)), 1, 0, "語[cut: 1002 more bytes]\n"},
		{whole("GIF89a is a format\n"), 1, 0, "GIF89a is a format\n"},
		{whole("\x00\x00\x01"), 1, 0, "[a binary file of 3 bytes, of type application/octet-stream; a command can show more of it]"},
		{whole(picture(3)), 1, 0, ", 3x1]"},
		{whole(picture(3)[:20]), 1, 0, "damaged: unexpected EOF"},
		{whole(picture(maxSide + 1)), 1, 0, "8000 pixels a side"},
		{part(picture(3)), 1, 0, "over the limit of 3750000"},
		{part("y\nz\n"), 7, 0, "     7\ty\n     8\tz\n"},
		{part(""), 7, 0, "fewer than 7 lines"},
		{part("a\n" + strings.Repeat("b", wire.FilePart-2)), 7, 0, "7\ta\n[lines 7 to 7 of a file of 1.0 GiB; go on with offset 8]"},
	} {
		r, err := view(c.file, c.first, c.limit)
		if err != nil {
			r.text = err.Error()
		}
		if !strings.HasSuffix(r.text, c.ending) {
			t.Errorf("%.20q: got %.200q, want it to end in %q", c.file.Data, r.text, c.ending)
		}
	}
}

func TestPagesMakeUpTheFile(t *testing.T) {
	var file, want, got strings.Builder
	for line := 1; line <= 6000; line++ {
		text := strings.Repeat("x", line/100)
		fmt.Fprintf(&file, "%s\n", text)
		fmt.Fprintf(&want, "%6d\t%s\n", line, text)
	}
	for next := 1; next > 0; {
		r, err := view(whole(file.String()), next, 0)
		page, footer, _ := strings.Cut(r.text, "[")
		if err != nil || len(page) > maxText || strings.Count(page, "\n") > defaultLines {
			t.Fatalf("from line %d: %d bytes, %v", next, len(page), err)
		}
		got.WriteString(page)
		_, offset, _ := strings.Cut(footer, "offset ")
		next = 0
		_, _ = fmt.Sscanf(offset, "%d]", &next)
	}
	if got.String() != want.String() {
		t.Error("the pages differ from the file")
	}
}
