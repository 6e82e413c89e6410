package words

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"
)

// MaxTerms is how many terms of a question count, so that a set of them fits in a uint64.
const MaxTerms = 64

// How strongly a word matches a term.
const (
	Same      = 1.0 // the word, in any of its forms
	Inflected = 0.9 // the same but for its ending, in a language that has no stemmer here
	synonym   = 0.5 // in related.txt
	similar   = 0.4 // it has the same prefix, or differs by one typo
)

// Term is one search term of a question.
type Term struct {
	Text   string  // folded
	Weight float64 // below 1 if it is only a part of another

	stem         string   // "" if the term matches only literally
	related      []string // words
	relatedStems []string // the stems of related
	phrases      []string // folded; each matches the term only literally
}

// Terms returns the search terms of a question: its words without the stop words; codes such as
// OPS-142 or v1.2, also as a whole; and character n-grams for scripts that do not separate words.
func Terms(question string) []Term { return split(question, isStopWord) }

// All is Terms including the stop words, for a question that has no other words.
func All(question string) []Term { return split(question, func(string) bool { return false }) }

func split(question string, skip func(string) bool) (terms []Term) {
	add := func(t Term) {
		if t.Text != "" && len(terms) < 4*MaxTerms && !slices.ContainsFunc(terms, func(o Term) bool { return o.Text == t.Text || t.stem != "" && o.stem == t.stem }) {
			terms = append(terms, t)
		}
	}
	previous := "" // the word before, if it is the last term
	literal := func(s string, weight float64) { add(Term{Text: s, Weight: weight, phrases: []string{s}}) }
	for field := range strings.FieldsSeq(norm.NFKC.String(question)) {
		for _, run := range runs(field) {
			if size := gramSize(run[0]); size > 0 {
				for i := range max(len(run)-size+1, 1) {
					literal(Fold(string(run[i:min(i+size, len(run))])), 1)
				}
				for _, r := range run {
					if unicode.Is(unicode.Han, r) { // each is a word by itself
						literal(string(r), 0.4)
					}
				}
			} else if word := Fold(string(run)); word != "" && !skip(word) {
				n := len(terms)
				if add(wordTerm(word)); previous != "" && len(terms) > n { // "road trip" may be written as one word
					terms[n-1], terms[n] = terms[n-1].Or(previous+word), terms[n].Or(previous+word)
				}
				if previous = ""; len(terms) > n {
					previous = word
				}
				continue
			}
			previous = ""
		}
		code := Fold(strings.TrimFunc(field, func(r rune) bool { return !isWordRune(r) }))
		if strings.ContainsAny(code, "-_./:@") && (strings.ContainsAny(code, "0123456789") || !strings.Contains(code, "-")) {
			literal(code, 1)
		}
	}
	// If there are too many terms, drop the partial ones first.
	slices.SortStableFunc(terms, func(a, b Term) int { return int(b.Weight) - int(a.Weight) })
	return terms[:min(len(terms), MaxTerms)]
}

func wordTerm(word string) Term {
	t := Term{Text: word, Weight: 1, stem: stem(word)}
	if t.stem == "" {
		t.stem = word
	}
	for _, other := range related(t.stem) {
		t.related, t.relatedStems = append(t.related, other), append(t.relatedStems, stem(other))
	}
	return t
}

// runs splits s into words, and into runs of a script that is matched by n-grams.
func runs(s string) (all [][]rune) {
	const outside = -1
	previous := outside
	for _, r := range s {
		size := gramSize(r)
		switch {
		case !IsLetter(r):
			size = outside
		case size == previous:
			all[len(all)-1] = append(all[len(all)-1], r)
		default:
			all = append(all, []rune{r})
		}
		previous = size
	}
	return all
}

// gramSize returns the n-gram size for the script of r, or 0 if it is matched by words.
// The n-gram scripts have no spaces, or attach articles and particles to a word.
func gramSize(r rune) int {
	switch {
	case r < 0x590:
		return 0
	case r == 'ー' || r == 0x3099 || r == 0x309a || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul):
		return 2
	case unicode.In(r, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan, unicode.Arabic, unicode.Hebrew):
		return 3
	}
	return 0
}

// IsLetter reports whether r is a letter, a digit or a mark on one.
func IsLetter(r rune) bool {
	if r < utf8.RuneSelf {
		return isAlphanumeric(r)
	}
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

func isAlphanumeric(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9' }

// isWordRune reports whether r is a letter of a script that is matched by words.
func isWordRune(r rune) bool { return IsLetter(r) && gramSize(r) == 0 }

// Split returns the words of folded text.
func Split(folded string) []string {
	return strings.FieldsFunc(folded, func(r rune) bool { return !IsLetter(r) })
}

// Or returns the term with another way to write it, such as an alias.
func (t Term) Or(folded string) Term {
	t.phrases = append(slices.Clip(t.phrases), folded)
	return t
}

// strength returns how well a word, whose stem is root, matches the term.
func (t *Term) strength(word, root string) float64 {
	switch {
	case t.stem == "":
		return 0
	case root == t.stem:
		return Same
	case slices.Contains(t.relatedStems, root):
		return synonym
	case word[0] != t.Text[0] || strings.ContainsAny(t.Text, "0123456789"):
		return 0 // numbers must match exactly
	}
	shared, shorter, longer := overlap(root, t.stem)
	switch isASCII := len(t.Text) == utf8.RuneCountInString(t.Text); {
	case !isASCII && (shared >= 3 && longer-shared <= 2 || shared >= 4 && longer-shared <= 3):
		return Inflected
	case shared >= 5, shared == 4 && shorter == 4:
		return similar
	case shared >= 3 && len(t.Text) >= 6 && isTypo(word, t.Text):
		return similar
	}
	return 0
}

// overlap returns the lengths in runes of the common prefix, and of the shorter and longer word.
func overlap(a, b string) (shared, shorter, longer int) {
	x, y := []rune(a), []rune(b)
	for shared < min(len(x), len(y)) && x[shared] == y[shared] {
		shared++
	}
	return shared, min(len(x), len(y)), max(len(x), len(y))
}

// isTypo reports whether a and b differ in one letter, or in the order of two.
func isTypo(a, b string) bool {
	x := []rune(a)
	if at, _, _ := overlap(a, b); at+1 < len(x) {
		x[at], x[at+1] = x[at+1], x[at]
	}
	return string(x) == b || levenshtein.ComputeDistance(a, b) == 1
}
