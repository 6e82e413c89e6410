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

// Hit is a note that a search found, at its best line.
type Hit struct {
	ID string `json:"id"`
	Place
}

// Search returns the best limit of the notes that have every word of query in
// their name or text, and how many do. A limit of 0 means all. Words match inside
// other words, as in grep, which also serves scripts written without spaces.
// There is no index to go stale: every note is read.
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
	var folder words.Folder
	began := map[int]time.Time{}
	for i, score := range scores {
		if score > 0 {
			if found = append(found, i); InTimeline(files[i]) {
				began[i] = dateOfName(&folder, files[i]).From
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
	words.Folder
	words      [][]byte
	phrase     string
	text, name []byte // reused from note to note
}

// score returns 0 for a note that lacks a word. Being called what was asked for
// beats having it in a name, which beats any number of mentions.
func (r *ranker) score(p string, data []byte) float64 {
	r.text, r.name = appendFolded(&r.Folder, r.text[:0], data), r.Append(r.name[:0], []byte(Name(p)))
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
	block, _ := text.Frontmatter(string(r.text[:min(len(r.text), longestFrontmatter, closingRule(r.text))]))
	if slices.ContainsFunc(r.words, func(word []byte) bool { return strings.Contains(block, string(word)) }) {
		fields = skimFields(block)
	}
	return score + 3*r.nameScore(append(fields["id"].values, string(r.name))) + 2*r.nameScore(fields["aliases"].values)
}

// eventScore tells only whether one line has all the words, and leaves the rest
// to age: how often an hour's events repeat a word says nothing of which is true now.
func (r *ranker) eventScore() float64 {
	const oneMention = 0.45
	for line := range bytes.Lines(r.text) {
		if !slices.ContainsFunc(r.words, func(word []byte) bool { return !bytes.Contains(line, word) }) {
			return oneMention * float64(len(r.words))
		}
	}
	return oneMention * float64(len(r.words)) / 2
}

// closingRule returns an offset by which any frontmatter has ended.
func closingRule(s []byte) int {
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

// bestLine returns the line with the most words, as a phrase and in the body if
// it can. Among equals that is the newest event, else the first line.
func (n *Note) bestLine(wanted [][]byte) Place {
	phrase := bytes.Join(wanted, []byte(" "))
	best, most, latest := Place{Path: n.Path, Line: 1}, -1, time.Time{}
	for _, l := range n.outline(new(words.Folder)) {
		score, at := 0, 0
		for _, word := range slices.Backward(wanted) {
			if i := bytes.Index(l.folded, word); i >= 0 {
				score, at = score+8, i*len(l.text)/len(l.folded)
				if l.isEvent && !bytes.Contains(l.folded[l.start:], word) { // it is only in the time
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
