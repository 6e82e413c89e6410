package redact

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
)

// encodings returns value as JSON, a URL, hex and base64 have it, where that differs from value.
func encodings(value string) []string {
	plain := jsonEscape(value, false)
	forms := []string{plain, strings.ReplaceAll(plain, "/", `\/`), jsonEscape(value, true), url.QueryEscape(value), url.PathEscape(value)}

	digits := hex.EncodeToString([]byte(value))
	opaque := []string{digits, strings.ToUpper(digits)}
	// Within a longer text, a value can begin at any of base64's three offsets. The
	// characters at its ends also depend on its neighbours, and are left out.
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			text := encoding.EncodeToString(append(make([]byte, offset), value...))
			first, end := (offset*8+5)/6, (offset+len(value))*8/6
			opaque = append(opaque, text[first:max(first, end)])
		}
	}
	forms = append(forms, slices.DeleteFunc(opaque, func(form string) bool { return len(form) < MinLength })...)
	slices.Sort(forms)
	return slices.DeleteFunc(slices.Compact(forms), func(form string) bool { return form == value })
}

func jsonEscape(value string, forHTML bool) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(forHTML)
	_ = encoder.Encode(value) // a string always encodes
	return strings.TrimSuffix(out.String()[1:], "\"\n")
}

func toUTF16(text string, order binary.AppendByteOrder) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}
