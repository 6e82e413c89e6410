package words

import (
	"strings"
	"testing"
)

func TestFold(t *testing.T) {
	var f Normalizer
	for a, b := range map[string]string{
		"@AZ[`az{ THE QUICK BROWN FOX": "@az[`az{ the quick brown fox", "CAFÉ": "cafe\u0301", "ΟΔΌΣ": "οδος", "МОСКВА": "москва",
		"İstanbul": "istanbul", "Ｆｕｌｌ ｶﾞ": "full ガ", "Straße": "STRASSE", "한글": "\u1112\u1161\u11ab\u1100\u1173\u11af",
	} {
		if x, y := f.Append(nil, []byte(a)), f.Append(nil, []byte(b)); string(x) != string(y) {
			t.Errorf("%q folds to %q, but %q to %q", a, x, b, y)
		}
	}
	if got := string(f.Append(nil, []byte("@AZ[`az{が"))); got != "@az[`az{か\u3099" {
		t.Errorf("got %q", got)
	}
}

func FuzzFold(f *testing.F) {
	f.Add("Ab МОСКВА Москва ß ß é é 東京䷀ ㌔ 한 \xc0\x80 \xd0 \xe5\x80 and SOME MORE ascii")
	f.Fuzz(func(t *testing.T, s string) {
		var want strings.Builder
		for _, r := range s {
			want.WriteString(foldedForm(r))
		}
		if got := Fold(s); got != want.String() {
			t.Errorf("%q folds to %q, want %q", s, got, want.String())
		}
	})
}
