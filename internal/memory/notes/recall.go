package notes

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/memory/dates"
	"github.com/sandbox/sandbox/internal/memory/words"
)

// question is what Recall looks for.
type question struct {
	terms    []words.Term
	times    dates.Spans
	asksWhen bool

	// Terms from this index on are words such as "today", which may be meant literally:
	// "How do I open today's note?"
	firstTimeWord int
}

func parseQuestion(typed string, now time.Time) question {
	var q question
	// Dates are cut from text that is not yet folded, since folding takes some scripts' characters apart.
	lower := strings.ToLower(typed)
	times, rest := dates.InQuestion(lower, now)
	if q.times, q.terms = times, words.Terms(rest); len(q.terms) == 0 && len(times) == 0 {
		q.terms = words.All(rest)
	}
	if q.firstTimeWord = len(q.terms); len(times) > 0 && len(q.terms) > 0 {
		for _, t := range words.Terms(lower) {
			if len(q.terms) < words.MaxTerms && (t.Text == "today" || t.Text == "yesterday") {
				q.terms = append(q.terms, t)
			}
		}
	}
	spaced := " " + strings.Join(words.Split(lower), " ") + " "
	q.asksWhen = strings.HasPrefix(spaced, " when ") || strings.Contains(spaced, " how long ")
	for _, unit := range []string{"year", "month", "day", "date"} {
		q.asksWhen = q.asksWhen || strings.Contains(spaced, " what "+unit+" ") || strings.Contains(spaced, " which "+unit+" ")
	}
	return q
}

// Recall returns up to limit lines that best answer a question, best first, or all
// matching lines if limit is 0. Words such as "yesterday" are relative to now.
//
// There is no index, which could go stale or keep forgotten text. A fast scan of
// every note selects candidates, and only those are scored line by line.
func (r Reader) Recall(typed string, limit int, now time.Time) ([]Hit, error) {
	q := parseQuestion(typed, now)
	files, err := listFiles(nil, r.Dir, "")
	if err != nil || len(q.terms)+len(q.times) == 0 {
		return []Hit{}, err
	}
	stats, err := r.scanAll(files, q)
	if err != nil {
		return nil, err
	}
	rarity := rarityOf(stats, q)
	if slices.ContainsFunc(stats, func(s noteStats) bool { return s.nearness > 0 }) {
		q.terms = q.terms[:q.firstTimeWord] // they are meant as a date
		clear(rarity.inLines[q.firstTimeWord:])
		clear(rarity.inNotes[q.firstTimeWord:])
	}
	const minCandidates = 32
	toRead := len(files)
	if limit > 0 {
		toRead = max(minCandidates, limit)
	}
	read, err := r.scoreNotes(rarity.candidates(stats, toRead), q, rarity)
	if err != nil {
		return nil, err
	}
	// Only now is it known which notes the question names, and so which aliases apply.
	if wider, ok := q.withAliases(read); ok {
		if most := max(500, len(files)/32); len(files) > 2*most && limit > 0 {
			// A second pass over all would double the time.
			files = append(rarity.candidates(stats, most), latestLogs(files, most/2)...)
			files = slices.Compact(slices.Sorted(slices.Values(files)))
		}
		if stats, err = r.scanAll(files, wider); err != nil {
			return nil, err
		}
		if read, err = r.scoreNotes(rarity.candidates(stats, toRead), wider, rarity); err != nil {
			return nil, err
		}
	}
	return bestHits(read, limit), nil
}

// latestLogs returns the n newest of the files for which isLog holds.
func latestLogs(files []string, n int) (latest []string) {
	type log struct {
		path string
		date time.Time
	}
	var logs []log
	var normalizer words.Normalizer
	for _, p := range files {
		if isLog(p) {
			logs = append(logs, log{p, dateOfName(&normalizer, p).From})
		}
	}
	for _, l := range top(logs, n, func(a, b *log) int { return orByPath(b.date.Compare(a.date), a.path, b.path) }) {
		latest = append(latest, l.path)
	}
	return latest
}

// withAliases expands the question with the aliases of each note that it names, so
// that "the box" finds the events that say "staging".
func (q question) withAliases(read []*scoredNote) (wider question, changed bool) {
	byNameTerms := map[uint64][]*scoredNote{}
	for _, n := range read {
		if n.nameTerms != 0 {
			byNameTerms[n.nameTerms] = append(byNameTerms[n.nameTerms], n)
		}
	}
	wider, finder := q, words.NewFinder(q.terms)
	wider.terms = slices.Clone(q.terms)
	for _, n := range read {
		if len(byNameTerms[n.nameTerms]) != 1 {
			continue
		}
		const maxNames = 16
		for _, name := range n.names[:min(len(n.names), maxNames)] {
			if finder.Covers(name) != 0 || len(words.Terms(name)) == 0 {
				continue
			}
			for set := n.nameTerms; set != 0; set &= set - 1 {
				term := &wider.terms[bits.TrailingZeros64(set)]
				*term, changed = term.Or(name), true
			}
		}
	}
	return wider, changed
}

// bestHits returns up to limit of the highest-scoring lines.
func bestHits(read []*scoredNote, limit int) []Hit {
	var all []*answer
	for _, n := range read {
		for i := range n.answers {
			all = append(all, &n.answers[i])
		}
	}
	byScore := func(a, b *answer) int {
		if a.score != b.score {
			return cmp.Compare(b.score, a.score)
		}
		return newerFirst(a, b)
	}
	slices.SortFunc(all, byScore)
	preferNewer(all)
	hits := []Hit{}
	for _, a := range all[:min(len(all), cmp.Or(limit, len(all)))] {
		const width = 500 // longer than in Search, since the line itself is the answer
		hits = append(hits, Hit{a.note.ID, Place{a.note.Path, a.number, excerpt(a.text, a.at, width)}})
	}
	return hits
}

func newerFirst(a, b *answer) int {
	order := cmp.Or(b.date.From.Compare(a.date.From), strings.Compare(a.note.Path, b.note.Path))
	if a.isEvent && b.isEvent {
		return cmp.Or(order, b.number-a.number)
	}
	return cmp.Or(order, a.number-b.number)
}

// preferNewer reorders dated lines that match equally well, so that the newest ranks first. Events
// match equally if they have the same terms. Other lines must also have nearly the same score.
func preferNewer(ranked []*answer) {
	type matchKey struct {
		same, any uint64
		nearness  int
		isEvent   bool
	}
	var groups [][]int
	open := map[matchKey]int{}
	for i, a := range ranked {
		if a.date.IsZero() {
			continue
		}
		const margin = 0.1
		l := matchKey{a.same, a.any, int(a.nearness * 100), a.isEvent}
		if g, ok := open[l]; ok && (a.isEvent || ranked[groups[g][0]].score-a.score < margin) {
			groups[g] = append(groups[g], i)
		} else {
			open[l], groups = len(groups), append(groups, []int{i})
		}
	}
	for _, places := range groups {
		var alike []*answer
		for _, i := range places {
			alike = append(alike, ranked[i])
		}
		slices.SortStableFunc(alike, func(a, b *answer) int {
			if a.isEvent {
				return newerFirst(a, b)
			}
			return b.date.From.Compare(a.date.From)
		})
		for n, i := range places {
			ranked[i] = alike[n]
		}
	}
}
