package words

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestStrength(t *testing.T) {
	for _, c := range []struct {
		question, text string
		want           float64
	}{
		{"deploying", "Deployed", Same}, {"went", "she goes", Same}, {"tries", "(try)", Same}, {"buying", "bought", Same}, {"children", "a child", Same},
		{"CAFE", "«café»", Same}, {"postgres", "用Postgres存", Same}, {"東京", "の東京都", Same}, {"road trip", "roadtrip", Same}, {"db", "db", Same},
		{"база", "в базе", Inflected}, {"mother", "mom", synonym}, {"database", "MySQL", synonym}, {"photographer", "photography", similar},
		{"fesetival", "festival", similar}, {"mysql", "database", 0}, {"cat", "category concat", 0}, {"12345", "123456", 0}, {"the", "the", 0},
	} {
		got := 0.0
		for _, m := range NewFinder(Terms(c.question)).Append(nil, []byte(Fold(c.text))) {
			got = max(got, m.Strength)
		}
		if got != c.want {
			t.Errorf("%q in %q: got %v, want %v", c.question, c.text, got, c.want)
		}
	}
}

// everyMatch is Finder.Append without its filter and its caches.
func everyMatch(terms []Term, text string) (found []Match) {
	for at := range len(text) {
		f := Finder{terms: terms, known: map[string][]Match{}}
		before, _ := utf8.DecodeLastRuneInString(text[:at])
		if utf8.RuneStart(text[at]) && !isWordRune(before) {
			for _, m := range f.classify(text[at : at+wordLength([]byte(text[at:]))]) {
				found = append(found, Match{at, m.Term, m.Strength})
			}
		}
	}
	return found
}

func TestTheFilterMissesNoWord(t *testing.T) {
	vocabulary := append(Split(strings.ToLower(relatedList+irregularList)), "база", "базы", "ødegård", "a1", "12345678", "123456789")
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		pick := func() string { return vocabulary[len(vocabulary)-1-random.IntN(len(vocabulary))>>random.IntN(8)] }
		terms := Terms(pick() + " the " + pick() + " the " + pick())
		var text string
		for range 200 {
			text += Fold(pick()) + []string{"", "", "s", "ed"}[random.IntN(4)] + []string{" ", ", ", "\n", "—", "東"}[random.IntN(5)]
		}
		for i := range terms {
			terms[i].phrases, text = nil, text+" "+terms[i].Text
		}
		if got, want := NewFinder(terms).Append(nil, []byte(text)), everyMatch(terms, text); len(want) < len(terms) || !slices.Equal(got, want) {
			t.Fatalf("seed %d: in %q got %v, want %v", seed, text, got, want)
		}
	}
}
