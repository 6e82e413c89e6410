package notes

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/memory/words"
	"github.com/sandbox/sandbox/internal/text"
)

// Hit is a search result: a note and its best line.
type Hit struct {
	ID string `json:"id"`
	Place
}

// Search returns the best notes, up to limit, that have every word of query in their
// name or text, and the total number of such notes. A limit of 0 means all. Words
// match inside other words, as in grep, which also suits scripts written without
// spaces. There is no index to go stale: every note is read.
func (r Reader) Search(query string, limit int) (hits []Hit, total int, err error) {
	wanted := bytes.Fields([]byte(words.Fold(query)))
	files, err := listFiles(nil, r.Dir, "")
	if err != nil || len(wanted) == 0 {
		return []Hit{}, 0, err
	}
	scores := make([]float64, len(files))
	err = r.readNotes(files, func() func(int, []byte) {
		rank := ranker{words: wanted, phrase: string(bytes.Join(wanted, []byte(" ")))}
		return func(i int, data []byte) { scores[i] = rank.score(files[i], data) }
	})
	if err != nil {
		return nil, 0, err
	}
	var found []int
	var normalizer words.Normalizer
	began := map[int]time.Time{}
	for i, score := range scores {
		if score > 0 {
			if found = append(found, i); InTimeline(files[i]) {
				began[i] = dateOfName(&normalizer, files[i]).From
			}
		}
	}
	slices.SortFunc(found, func(a, b int) int {
		if scores[a] != scores[b] {
			return cmp.Compare(scores[b], scores[a])
		}
		return orByPath(began[b].Compare(began[a]), files[a], files[b])
	})
	hits = []Hit{}
	for _, i := range found[:min(len(found), cmp.Or(limit, len(found)))] {
		if data, err := os.ReadFile(filepath.Join(r.Dir, files[i])); err == nil {
			n := parseText(files[i], r.mask(data))
			hits = append(hits, Hit{n.ID, n.bestLine(wanted)})
		}
	}
	return hits, len(found), nil
}

type ranker struct {
	words.Normalizer
	words      [][]byte
	phrase     string
	text, name []byte // reused from note to note
}

// score returns 0 for a note that lacks a word. A name that equals the query ranks
// above a name that contains it, which ranks above any number of mentions in the text.
func (r *ranker) score(p string, data []byte) float64 {
	r.text, r.name = appendFolded(&r.Normalizer, r.text[:0], data), r.Append(r.name[:0], []byte(Name(p)))
	score := 0.0
	for _, word := range r.words {
		const typicalLength = 2000
		count := float64(bytes.Count(r.text, word))
		if count == 0 && !bytes.Contains(r.name, word) {
			return 0
		}
		score += count / (count + 0.3 + 0.9*float64(len(r.text))/typicalLength) // saturates as in BM25
	}
	if InTimeline(p) {
		score = r.eventScore()
	}
	var fields map[string]field
	const longestFrontmatter = 4096
	block, _ := text.Frontmatter(string(r.text[:min(len(r.text), longestFrontmatter, frontmatterEnd(r.text))]))
	if slices.ContainsFunc(r.words, func(word []byte) bool { return strings.Contains(block, string(word)) }) {
		fields = skimFields(block)
	}
	return score + 3*r.nameScore(append(fields["id"].values, string(r.name))) + 2*r.nameScore(fields["aliases"].values)
}

// eventScore depends only on whether one line has all the words, and leaves ties to age.
// How often an hour's events repeat a word does not show which event is still true.
func (r *ranker) eventScore() float64 {
	const oneMention = 0.45
	for line := range bytes.Lines(r.text) {
		if !slices.ContainsFunc(r.words, func(word []byte) bool { return !bytes.Contains(line, word) }) {
			return oneMention * float64(len(r.words))
		}
	}
	return oneMention * float64(len(r.words)) / 2
}

// frontmatterEnd returns an offset by which any frontmatter has ended.
func frontmatterEnd(s []byte) int {
	if !bytes.HasPrefix(s, []byte("---")) {
		return 0
	}
	if end := bytes.Index(s, []byte("\n---")); end >= 0 {
		return end + len("\n---")
	}
	return 0
}

func (r *ranker) nameScore(names []string) float64 {
	best := 0
	for _, name := range names {
		score := 0
		for _, word := range r.words {
			if strings.Contains(name, string(word)) {
				score++
			}
		}
		spaced := func(s string) string { return strings.ReplaceAll(strings.ReplaceAll(s, "-", " "), "_", " ") }
		if score == len(r.words) && spaced(name) == spaced(r.phrase) {
			score *= 4
		}
		best = max(best, score)
	}
	return float64(best)
}

// bestLine returns the line with the most words, preferring an exact phrase and the
// body. Ties go to the newest event, else to the first line.
func (n *Note) bestLine(wanted [][]byte) Place {
	phrase := bytes.Join(wanted, []byte(" "))
	best, most, latest := Place{Path: n.Path, Line: 1}, -1, time.Time{}
	for _, l := range n.outline(new(words.Normalizer)) {
		score, at := 0, 0
		for _, word := range slices.Backward(wanted) {
			if i := bytes.Index(l.folded, word); i >= 0 {
				score, at = score+8, i*len(l.text)/len(l.folded)
				if l.isEvent && !bytes.Contains(l.folded[l.start:], word) { // the word matches only the timestamp
					score -= 4
				}
			}
		}
		if !l.inFrontmatter {
			score += 2
		}
		if l.isEvent || bytes.Contains(l.folded, phrase) { // an event's age matters more than its wording
			score++
		}
		isLater := l.date.From.After(latest) || l.isEvent && l.date.From.Equal(latest)
		if score > most || score == most && isLater {
			best.Line, best.Text, most, latest = l.number, excerpt(l.text, at, placeWidth), score, l.date.From
		}
	}
	return best
}
