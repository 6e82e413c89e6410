package paste

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	maxPictures      = 16
	clipboardTimeout = 5 * time.Second
)

var errPlanted = errors.New("the sandbox may have put that path on your clipboard itself; to send the file, use `sandbox cp`")

// Picture is a PNG, JPEG, GIF or WebP file. Its Name needs no quoting.
type Picture struct {
	Name string
	Data []byte
}

var extensions = []string{".png", ".jpg", ".jpeg", ".gif", ".webp"}

func isPicture(data []byte) bool {
	begins := func(magic string) bool { return bytes.HasPrefix(data, []byte(magic)) }
	return slices.ContainsFunc([]string{"\x89PNG\r\n\x1a\n", "\xff\xd8\xff", "GIF87a", "GIF89a"}, begins) ||
		begins("RIFF") && len(data) > 12 && string(data[8:12]) == "WEBP"
}

// newPicture returns a zero Picture for data that is none.
func newPicture(name string, data []byte) (Picture, error) {
	switch {
	case !isPicture(data):
		return Picture{}, nil
	case len(data) > wire.MaxFile:
		return Picture{}, fmt.Errorf("%s is over %d MiB; to send it, use `sandbox cp`", name, wire.MaxFile>>20)
	}
	return Picture{strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(".-", r) {
			return r
		}
		return '_'
	}, name), data}, nil
}

// readAll returns the pictures that text names, or none unless it names only such.
func readAll(text, home string) (pictures []Picture, _ error) {
	// Some terminals quote a dropped path, and others do not.
	for _, words := range [][]string{{strings.TrimSpace(text)}, splitWords(text)} {
		pictures = nil
		for _, word := range words[:min(len(words), maxPictures)] {
			picture, err := read(pathOf(word, home))
			if err != nil {
				return nil, err
			}
			if picture.Data == nil {
				break
			}
			pictures = append(pictures, picture)
		}
		if len(pictures) == len(words) {
			return pictures, nil
		}
	}
	return nil, nil
}

func pathOf(word, home string) string {
	if u, err := url.Parse(word); err == nil && u.Scheme == "file" && (u.Host == "" || u.Host == "localhost") {
		return u.Path
	}
	if rest, ok := strings.CutPrefix(word, "~/"); ok && home != "" {
		return filepath.Join(home, rest)
	}
	return word
}

// read follows no link at the end of path, since a guest's work may have brought that.
func read(path string) (Picture, error) {
	if !filepath.IsAbs(path) || !slices.Contains(extensions, strings.ToLower(filepath.Ext(path))) {
		return Picture{}, nil
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return Picture{}, nil //nolint:nilerr // it may be a path in the guest
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return Picture{}, err
	}
	data, err := io.ReadAll(io.LimitReader(f, wire.MaxFile+1))
	if err != nil {
		return Picture{}, err
	}
	return newPicture(filepath.Base(path), data)
}

// splitWords undoes the quotes and backslashes of a shell, and expands nothing.
func splitWords(text string) (words []string) {
	var word strings.Builder
	var quote rune
	isEscaped := false
	for _, r := range text + " " {
		switch {
		case isEscaped:
			word.WriteRune(r)
			isEscaped = false
		case r == '\\' && quote != '\'':
			isEscaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			quote = r
		case quote != 0 || !strings.ContainsRune(" \t\r\n", r):
			word.WriteRune(r)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	if word.Len() > 0 {
		return nil // a quote is open
	}
	return words
}

// FromClipboard returns the picture on the desktop's clipboard, or a zero one. It needs wl-paste or xclip.
func FromClipboard(ctx context.Context, env config.Env) (Picture, error) {
	ctx, cancel := context.WithTimeout(ctx, clipboardTimeout)
	defer cancel()
	for _, reader := range [][]string{{"wl-paste", "--no-newline", "--type", "image/png"}, {"xclip", "-selection", "clipboard", "-out", "-target", "image/png"}} {
		// Each fails without its display, and for a clipboard that has something else.
		if data, err := env.Command(ctx, reader[0], reader[1:]...).Output(); err == nil && isPicture(data) {
			return newPicture("clipboard.png", data)
		}
	}
	return Picture{}, nil
}
