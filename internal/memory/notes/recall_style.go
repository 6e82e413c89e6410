package notes

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/memory/dates"
	"github.com/sandbox/sandbox/internal/memory/words"
)

// styleScore scores how much line i looks like an answer, whatever its subject.
func (s *scorer) styleScore(i int) (score float64) {
	l := s.lines[i]
	if l.level > 0 {
		return forHeading
	}
	if l.isOnlyLink() {
		return forOnlyLink
	}
	var tellsTime bool
	var all, self, other float64
	for word := range strings.FieldsFuncSeq(string(l.folded[l.start:]), func(r rune) bool { return !words.IsLetter(r) }) {
		switch all++; word {
		case "i", "my", "me", "we", "our":
			self++
		case "you", "your":
			other++
		default:
			tellsTime = tellsTime || (s.asksWhen || len(s.times) > 0) && dates.IsTimeWord(word)
		}
	}
	if s.asksWhen && !tellsTime {
		_, tellsTime = dates.First(l.folded)
	}
	if s.asksWhen && tellsTime {
		score += forTellingWhen
	} else if tellsTime {
		score += forTellingTime
	}
	if s.hasLabel(i) && s.spoken[i] {
		score += forSpeaker
	} else if s.hasLabel(i) {
		score += forKey
	}
	score += forLength * math.Log(min(all+1, 40)/20)
	if l.inCode {
		score += forCode
	}
	if s.spoken[i] && all > 0 { // speakers who say "I" state facts about themselves
		score += forSayingI*math.Sqrt(10*self/all) + forSayingYou*10*other/all
	}
	if bytes.HasSuffix(bytes.TrimSpace(l.folded), []byte("?")) {
		score += forAsking
	}
	if s.hasProperName(i) {
		score += forProperName
	}
	return score
}

// hasProperName reports whether line i has a capitalised word in mid-sentence, other
// than a speaker's name.
func (s *scorer) hasProperName(i int) bool {
	last := '.' // of the word before
	for field := range strings.FieldsSeq(s.lines[i].text) {
		inSentence, word := unicode.IsLower(last), strings.TrimLeft(field, `"'`)
		last, _ = utf8.DecodeLastRuneInString(field)
		first, size := utf8.DecodeRuneInString(word)
		if second, _ := utf8.DecodeRuneInString(word[size:]); !inSentence || !unicode.IsUpper(first) || !unicode.IsLetter(second) {
			continue
		}
		name := s.normalizer.Append(nil, []byte(strings.TrimRightFunc(word, unicode.IsPunct)))
		isSpeaker := func(k int) bool {
			return k >= 0 && k < len(s.lines) && bytes.Contains(s.lines[k].folded[:s.labels[k]], name)
		}
		if !isSpeaker(i-1) && !isSpeaker(i+1) {
			return true
		}
	}
	return false
}

// hasLabel reports whether line i starts with a label that the question names.
func (s *scorer) hasLabel(i int) bool {
	return slices.ContainsFunc(s.matches[i], func(m words.Match) bool {
		return m.Strength == words.Same && m.At < s.labels[i]
	})
}

// findSpeakers treats a label as a speaker's name if it is on several lines, or if
// the note is in comms/.
func (s *scorer) findSpeakers(n *Note) {
	label := func(i int) string { return string(s.lines[i].folded[min(s.lines[i].start, s.labels[i]):s.labels[i]]) }
	counts, labelled := map[string]int{}, 0
	for i := range s.lines {
		if s.labels[i] > 0 {
			counts[label(i)]++
			labelled++
		}
	}
	s.spoken = make([]bool, len(s.lines))
	for i := range s.lines {
		s.spoken[i] = s.labels[i] > 0 && (counts[label(i)] > 1 && 3*labelled > len(s.lines) || strings.HasPrefix(n.Path, "comms/"))
	}
}

// labelEnd returns the end of the line's label, or 0. A label is a few words before
// a colon at the start of a line: a speaker in a chat, or a key in a list of facts.
func (l line) labelEnd() int {
	const longest, maxWords = 40, 3
	label, _, ok := bytes.Cut(l.folded[l.start:min(len(l.folded), l.start+longest)], []byte(":"))
	if end := l.start + len(label); ok && l.level == 0 && !l.inCode && len(bytes.Fields(label)) <= maxWords && !bytes.HasPrefix(l.folded[end:], []byte("://")) {
		return end
	}
	return 0
}

// introducesNext reports whether the line has a question mark or ends in a colon.
func (l line) introducesNext() bool {
	return bytes.ContainsRune(l.folded, '?') || bytes.HasSuffix(l.folded, []byte(":"))
}

// inQuestion reports whether the sentence around an offset in the line is a question.
func (l line) inQuestion(at int) bool {
	end := bytes.IndexAny(l.folded[at:min(len(l.folded), at+500)], ".!?:")
	return end >= 0 && l.folded[at+end] == '?'
}

// isOnlyLink reports whether the line is just a link, as in a table of contents, or
// a link definition.
func (l line) isOnlyLink() bool {
	s := bytes.TrimLeft(l.folded, " \t-*+")
	label, rest, _ := bytes.Cut(s, []byte("]"))
	isLink := bytes.HasPrefix(rest, []byte("(#")) || bytes.HasPrefix(rest, []byte(": ")) && !bytes.HasPrefix(label, []byte("[^"))
	return bytes.HasPrefix(label, []byte("[")) && isLink && bytes.ContainsAny(rest, "#/.") && bytes.Count(rest, []byte(" ")) < 12
}

// weakenLinkTargets lowers the matches inside Markdown link targets, which mostly
// repeat the link's text.
func (l line) weakenLinkTargets(matches []words.Match) {
	for i, m := range matches {
		before := l.folded[max(m.At-longestLink, 0):m.At]
		if open := bytes.LastIndex(before, []byte("](")); open >= 0 && !bytes.ContainsAny(before[open:], ") ") {
			matches[i].Strength /= 4
		}
	}
}

// isMetadata reports whether a line has no letters, or is the id, type or aliases in frontmatter.
func (n *Note) isMetadata(l line) bool {
	if hasLetter := bytes.ContainsFunc(l.folded, words.IsLetter); !hasLetter || !l.inFrontmatter {
		return !hasLetter
	}
	key, at := "", 0
	for name, f := range n.fields {
		if at < f.line && f.line <= l.number {
			key, at = name, f.line
		}
	}
	return key == "id" || key == "type" || key == "aliases"
}
