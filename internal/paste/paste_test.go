package paste

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

const png = "\x89PNG\r\n\x1a\n"

func newFilter(home string, warnings *[]error) *Filter {
	return &Filter{
		Home:      home,
		Send:      func(p Picture) (string, error) { return "/guest/" + p.Name, nil },
		IsPlanted: func(text string) bool { return strings.Contains(text, "planted") },
		Warn:      func(err error) { *warnings = append(*warnings, err) },
	}
}

func TestOnlyAPasteOfPicturesIsReplaced(t *testing.T) {
	home := expect.Files{
		"a.png": png, "it's b.PNG": png, "planted.png": png, "key.png": "a private key", "picture.txt": png, "link.png": "-> a.png",
		"large.png": png + strings.Repeat("x", wire.MaxFile),
	}.Write(t, t.TempDir())
	for text, want := range map[string]string{
		"@/a.png": "/guest/a.png", "'@/a.png' ": "/guest/a.png ", "~/a.png": "/guest/a.png", "@/it's b.PNG": "/guest/it_s_b.PNG",
		`@/it\'s\ b.PNG "@/a.png"`: "/guest/it_s_b.PNG /guest/a.png", "file://@/it%27s%20b.PNG\r\n": "/guest/it_s_b.PNG\r\n",
		"look at @/a.png": "", "@/a.png @/gone.png": "", "a.png": "", "@/key.png": "", "@/picture.txt": "", "@/link.png": "", "'@/a.png": "",
		"@/planted.png": "", "@/large.png": "", "": "",
	} {
		text = strings.ReplaceAll(text, "@", home)
		if want == "" {
			want = text
		}
		var warnings []error
		f := newFilter(home, &warnings)
		got := f.Filter([]byte("x" + begin))
		for part := range slices.Chunk([]byte(text+end+"y"), 3) {
			got = append(got, f.Filter(part)...)
		}
		expect.Equal(t, string(got), "x"+begin+want+end+"y")
		expect.Equal(t, len(warnings) > 0, strings.Contains(text, "planted") || strings.Contains(text, "large"))
	}
	typed := home + "/a.png\r"
	expect.Equal(t, string(newFilter(home, nil).Filter([]byte(typed))), typed)
}

func TestOnlyTheKeyReadsTheClipboard(t *testing.T) {
	dir := expect.Files{"xclip": "#!/bin/sh\nexec /bin/cat \"$HOME/clipboard\"\n", "clipboard": png}.Write(t, t.TempDir())
	expect.OK(t, os.Chmod(dir+"/xclip", 0o755))
	f := newFilter(dir, nil)
	f.Clipboard = func() (Picture, error) {
		return FromClipboard(t.Context(), config.Env{Vars: []string{"PATH=" + dir, "HOME=" + dir}})
	}
	for _, key := range []string{"\x16", "\x1b[118;5u"} {
		expect.Equal(t, string(f.Filter([]byte(key))), begin+"/guest/clipboard.png"+end)
	}
	// The last is how a terminal answers a question about its keyboard, whose number a guest chooses.
	for _, input := range []string{begin + "\x16" + end, begin + strings.Repeat("\x16", 2*maxPaths) + end, "\x1b[?118;5u"} {
		expect.Equal(t, string(f.Filter([]byte(input))), input)
	}
	expect.Files{"clipboard": "a password"}.Write(t, dir)
	expect.Equal(t, string(f.Filter([]byte("\x16"))), "\x16")
}

func FuzzInputWithoutPicturesIsUnchanged(f *testing.F) {
	f.Add([]byte("a"+begin+`'b\ "c`+end+"\x16"+begin+"d"), uint8(4))
	f.Fuzz(func(t *testing.T, input []byte, size uint8) {
		filter := &Filter{IsPlanted: func(string) bool { return true }, Warn: func(error) {}}
		got := []byte{}
		for part := range slices.Chunk(input, int(size)+1) {
			got = append(got, filter.Filter(part)...)
		}
		expect.Equal(t, string(append(got, filter.Release()...)), string(input))
	})
}
