package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestNoUsualEncodingOfASecretGetsThrough(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	word := func(n int) string {
		const letters = `abcXYZ019/+&<"\ ?=`
		out := make([]byte, n)
		for i := range out {
			out[i] = letters[random.IntN(len(letters))]
		}
		return string(out)
	}
	for range 300 {
		var m Set
		value := word(16 + random.IntN(30))
		m.Add("", value)
		text := word(random.IntN(7)) + value + word(random.IntN(7))
		for _, form := range []string{
			text, jsonEscape(text, false), string(expect.Must(json.Marshal(text))), url.QueryEscape(text), url.PathEscape(text),
			base64.StdEncoding.EncodeToString([]byte(text)), base64.RawURLEncoding.EncodeToString([]byte(text)),
			hex.EncodeToString([]byte(text)), fmt.Sprintf("%X", text), string(toUTF16(text, binary.LittleEndian)), string(toUTF16(text, binary.BigEndian)),
		} {
			if masked := m.StarsString(form); len(masked) != len(form) || strings.Count(masked, "*") < len(value) {
				t.Fatalf("%q in %q became %q", value, form, masked)
			}
		}
	}
}

func TestShortValuesAreLeftAloneUnlessPINsCount(t *testing.T) {
	plain, pins := Set{}, Set{PINs: true}
	for _, value := range []string{"", "abc", "4711", "1234567", "eight..."} {
		plain.Add("", value)
		pins.Add("", value)
	}
	expect.Equal(t, plain.StarsString("abc 4711 1234567 eight..."), "abc 4711 1234567 ********")
	expect.Equal(t, pins.StarsString("abc 4711 1234567 eight..."), "abc **** ******* ********")
}

func TestSamplingMissesAValueAtNoOffset(t *testing.T) {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	for size := minPINLength; size <= len(letters); size++ {
		s := Set{PINs: true}
		s.Add("", strings.ToUpper(letters))
		s.Add("", letters[:size])
		for at := range 2 * maxStride {
			pad := strings.Repeat(".", at)
			expect.Equal(t, s.StarsString(pad+letters[:size]), pad+strings.Repeat("*", size))
			expect.Equal(t, s.StarsString(pad+strings.ToUpper(letters)), pad+strings.Repeat("*", len(letters)))
		}
	}
}

func TestNamedPrefersTheLongestValueAndKeepsUTF16(t *testing.T) {
	var s Set
	s.Add("PART", "the/value")
	s.Add("WHOLE", "the/value-and-more")
	masked, hits := s.NamedString("the%2Fvalue\nthe/value-and-more")
	expect.Equal(t, masked, "[secret PART]\n[secret WHOLE]")
	expect.Equal(t, hits, []Hit{{"PART", 1}, {"WHOLE", 2}})
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		wide, _ := s.Named(toUTF16("a the/value b", order))
		expect.Equal(t, wide, toUTF16("a [secret PART] b", order))
	}
}

func TestAStreamHoldsBackOnlyALikelyValue(t *testing.T) {
	var s Set
	s.Add("", "sk-a-value")
	for _, c := range []struct{ first, rest, wantFirst, wantRest string }{
		{"data: 1\n\n", "data: 2", "data: 1\n\n", "data: 2"},
		{"a sk-", "a-value", "a sk-", "*******"},
		{"a sk-a", "-value", "a ", "**********"},
		{"a 736b2d6", "12d76616c7565", "a 736b2d6", "*************"},
		{"a 736b2d61", "2d76616c7565", "a ", "********************"},
	} {
		r, first := s.Reader(io.MultiReader(strings.NewReader(c.first), strings.NewReader(c.rest)), nil), make([]byte, 100)
		expect.Equal(t, string(first[:expect.Must(r.Read(first))]), c.wantFirst)
		expect.Equal(t, string(expect.Must(io.ReadAll(r))), c.wantRest)
	}
}

func inPieces(data []byte, size uint8) io.Reader {
	var pieces []io.Reader
	for piece := range slices.Chunk(data, 1+int(size)) {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	return io.MultiReader(pieces...)
}

// However a stream is cut up, it differs from one masked whole only in the first few bytes of a value.
func FuzzMasking(f *testing.F) {
	for piece := range uint8(20) {
		f.Add([]byte("ab abababcd-key abababababcd-keyabababcd-ke second-value."), piece)
	}
	var m Set
	values := [][]byte{[]byte("abababcd-key"), []byte("second-value")}
	for _, value := range values {
		m.Add("", string(value))
	}
	f.Fuzz(func(t *testing.T, data []byte, piece uint8) {
		got, want := expect.Must(io.ReadAll(m.Reader(inPieces(data, piece), nil))), m.StarsString(string(data))
		expect.Equal(t, len(got), len(data))
		for _, value := range values {
			expect.Equal(t, bytes.Contains(got, value), false)
		}
		for _, f := range m.forms {
			expect.Equal(t, bytes.Contains(got, f.text), false)
		}
		if slices.ContainsFunc(m.forms, func(f form) bool { return f.minHeld != minHeldPlain && bytes.Contains(data, f.text) }) {
			return // more of an encoded value may pass, which TestAStreamHoldsBackOnlyALikelyValue bounds
		}
		for i := range got {
			nearStart := i < minHeldPlain-1 || strings.Trim(want[i-minHeldPlain+1:i], "*") != "" || slices.ContainsFunc(values, func(v []byte) bool {
				return bytes.Contains(data[i-minHeldPlain+2:min(len(data), i+len(v))], v)
			})
			if got[i] != want[i] && (got[i] != data[i] || !nearStart) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}

func BenchmarkReader(b *testing.B) {
	const event = `data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"some words"}}` + "\n\n"
	data := bytes.Repeat([]byte(event), 10000)
	for _, size := range []int{len(event), 63 << 10} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			buffer := make([]byte, size)
			for b.Loop() {
				var s Set
				s.Add("", "sk-made-up-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
				r := s.Reader(bytes.NewReader(data), nil)
				for err := error(nil); err == nil; {
					_, err = r.Read(buffer)
				}
			}
		})
	}
}
