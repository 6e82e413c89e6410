package notes

import (
	"cmp"
	"math"
	"path"
	"slices"

	"github.com/sandbox/sandbox/internal/memory/words"
)

// scoredNote is a note whose lines have been scored.
type scoredNote struct {
	*Note
	names     []string // folded: its file's, its id and its aliases
	nameTerms uint64   // the terms that make up one of the names
	answers   []answer
}

// answer is a line that may answer the question.
type answer struct {
	line
	note      *Note
	same, any uint64 // the terms that it has in some form; any includes weak matches
	at        int    // the place in text of its rarest term
	nearness  float64
	score     float64
}

// scoreNotes scores the lines of the given notes.
func (r Reader) scoreNotes(paths []string, q question, rarity rarity) ([]*scoredNote, error) {
	read := make([]*scoredNote, len(paths))
	err := r.readNotes(paths, func() func(int, []byte) {
		s := scorer{question: q, rarity: rarity, finder: words.NewFinder(q.terms)}
		return func(i int, data []byte) { read[i] = s.read(parseText(paths[i], data)) }
	})
	return slices.DeleteFunc(read, func(n *scoredNote) bool { return n == nil }), err
}

// scorer scores one note at a time, and holds that note's state.
type scorer struct {
	question
	rarity
	normalizer words.Normalizer
	finder     *words.Finder

	lines   []line
	matches [][]words.Match // by line
	inName  []words.Match   // in its path, id and aliases
	labels  []int           // by line, where the label that starts it ends
	spoken  []bool          // by line, whether that label is a speaker's
}

func (s *scorer) read(n *Note) *scoredNote {
	result := &scoredNote{Note: n}
	s.inName = s.inName[:0]
	for _, name := range slices.Concat([]string{Name(n.Path), n.ID}, n.Aliases) {
		if name = words.Fold(name); !slices.Contains(result.names, name) {
			result.names, s.inName = append(result.names, name), s.finder.Append(s.inName, []byte(name))
			if set := s.finder.Covers(name); s.ofSet(set) > s.ofSet(result.nameTerms) {
				result.nameTerms = set
			}
		}
	}
	strong, named := sets(s.inName)
	for _, m := range s.finder.Append(nil, []byte(words.Fold(path.Dir(linkPath(n.Path))))) {
		m.Strength /= 2
		s.inName = append(s.inName, m)
	}
	s.lines = n.outline(&s.normalizer)
	s.matches, s.labels = make([][]words.Match, len(s.lines)), make([]int, len(s.lines))
	for i, l := range s.lines {
		if !n.isMetadata(l) {
			s.matches[i], s.labels[i] = s.finder.Append(nil, l.folded), l.labelEnd()
			// The 15 of "Postgres 15" is not the minute of an event.
			s.matches[i] = slices.DeleteFunc(s.matches[i], func(m words.Match) bool { return m.At < l.start })
			l.weakenLinkTargets(s.matches[i])
		}
	}
	s.findSpeakers(n)
	ofNote := forNote*s.noteScore(len(n.Text)) + forName*s.ofSet(strong) + forWholeName*s.ofSet(result.nameTerms)
	opening := 0 // lines of the body so far
	for i, l := range s.lines {
		if n.isMetadata(l) {
			continue
		}
		a := answer{line: l, note: n, nearness: s.nearnessOf(l)}
		a.same, a.any = sets(s.matches[i])
		if !l.inFrontmatter && l.level == 0 {
			opening++
		}
		// A line without a term can still be the answer, because of the line before it or its date.
		const introduction = 3
		follows := i > 0 && len(s.matches[i-1]) > 0 && (s.lines[i-1].level > 0 || s.lines[i-1].introducesNext())
		if a.any == 0 && (l.level > 0 || !follows && a.nearness < 1 && (named == 0 || opening > introduction)) {
			continue
		}
		if a.score, a.at = ofNote+s.lineScore(i, &a), s.rarestAt(i); result.nameTerms != 0 && opening == 1 && l.level == 0 {
			a.score += forOpening
		}
		result.answers = append(result.answers, a)
	}
	if len(result.answers) == 0 && named != 0 { // only the note's name matches
		a := answer{line: line{number: 1, text: n.ID}, note: n, score: ofNote + forTerms*s.ofSet(named)}
		if i := slices.IndexFunc(s.lines, func(l line) bool { return l.number == n.fields["id"].line || !l.inFrontmatter }); i >= 0 {
			a.line = s.lines[i]
		}
		result.answers = append(result.answers, a)
	}
	result.diversify()
	return result
}

// diversify boosts the best line of a note that has several good lines, and penalises
// each further line a little more, so that one note does not fill the results.
func (n *scoredNote) diversify() {
	slices.SortStableFunc(n.answers, func(a, b answer) int { return cmp.Compare(b.score, a.score) })
	var sum float64
	for _, a := range n.answers {
		sum += math.Exp(a.score - n.answers[0].score)
	}
	for i := range n.answers {
		a := &n.answers[i]
		if a.score += forRepeat * float64(min(i, 20)); i == 0 {
			a.score += forSupport * math.Log(sum)
		}
		// The README mentions every subject, and a conflict copy repeats its note.
		if n.Path == ReadmePath && n.Type == "guide" || isConflictCopy(n.Path) {
			a.score -= math.Abs(a.score) / 3
		}
	}
}

func sets(matches []words.Match) (same, all uint64) {
	for _, m := range matches {
		if all |= 1 << m.Term; m.Strength >= words.Inflected {
			same |= 1 << m.Term
		}
	}
	return same, all
}

// noteScore is the note's BM25 score. A word counts for less inside a question, or
// when it is said by someone other than the speaker whom the question names.
func (s *scorer) noteScore(size int) (score float64) {
	counts, namesSpeaker := make([]float64, len(s.terms)), false
	for i := range s.lines {
		namesSpeaker = namesSpeaker || s.spoken[i] && s.hasLabel(i)
	}
	for _, m := range s.inName {
		counts[m.Term] += m.Strength
	}
	for i, l := range s.lines {
		weight := 1.0
		if namesSpeaker && s.spoken[i] && !s.hasLabel(i) {
			weight = byOthersCounts
		}
		for _, m := range s.matches[i] {
			if l.inQuestion(m.At) {
				m.Strength *= inQuestionCounts
			}
			counts[m.Term] += weight * m.Strength
		}
	}
	for t, count := range counts {
		score += s.ofNote(t, count, size)
	}
	return score
}

func (s *scorer) nearnessOf(l line) float64 {
	if len(s.times) == 0 {
		return 0
	}
	return max(s.times.Nearness(l.date), s.times.NearestIn(l.folded))
}

// lineScore scores line i together with its headings and neighbouring lines.
func (s *scorer) lineScore(i int, a *answer) float64 {
	var own, inherited, around [words.MaxTerms]float64
	for _, m := range s.matches[i] {
		own[m.Term] += m.Strength
	}
	for _, m := range s.inName {
		inherited[m.Term] = max(inherited[m.Term], m.Strength)
	}
	for h := a.under; h >= 0; h = s.lines[h].under {
		for _, m := range s.matches[h] {
			inherited[m.Term] = max(inherited[m.Term], inHeadingCounts*m.Strength)
		}
	}
	for step, weight := range [...]float64{0.2, 0.4, 0.6, 0, 0.3, 0.2, 0.1} { // from three lines before to three after
		if j := i + step - 3; j >= 0 && j < len(s.lines) && s.lines[j].passage == a.passage {
			for _, m := range s.matches[j] {
				around[m.Term] += weight * m.Strength
			}
		}
	}
	var score float64
	for t, rarity := range s.inLines {
		has := max(own[t], inherited[t])
		count := has + around[t]
		score += forTerms * rarity * 2 * count / (count + 1)
		score += forCoverage * rarity * min(has, 1) / max(s.whole, rarity)
	}
	score += forDate*s.ofTimes*a.nearness + forPhrase*s.phraseScore(i)
	if i > 0 && s.lines[i-1].passage == a.passage {
		var asked uint64
		for _, m := range s.matches[i-1] {
			if s.lines[i-1].inQuestion(m.At) && m.Strength == words.Same {
				asked |= 1 << m.Term
			}
		}
		score += forReply * s.ofSet(asked)
	}
	return score + s.styleScore(i)
}

// phraseScore scores the terms that are adjacent both in line i and in the question.
func (s *scorer) phraseScore(i int) float64 {
	var set uint64
	for j, m := range s.matches[i][min(1, len(s.matches[i])):] {
		const gap = len("ing the ")
		if before := s.matches[i][j]; m.Term == before.Term+1 && before.At >= s.labels[i] && m.At-before.At <= len(s.terms[before.Term].Text)+gap {
			set |= 1 << m.Term
		}
	}
	return s.ofSet(set)
}

// rarestAt returns the approximate offset of the rarest term in line i.
func (s *scorer) rarestAt(i int) int {
	if len(s.matches[i]) == 0 {
		return 0
	}
	rarest := slices.MaxFunc(s.matches[i], func(a, b words.Match) int {
		return cmp.Compare(a.Strength*s.inLines[a.Term], b.Strength*s.inLines[b.Term])
	})
	return rarest.At * len(s.lines[i].text) / len(s.lines[i].folded)
}
