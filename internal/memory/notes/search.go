package notes

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/memory/text"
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
	words := bytes.Fields(new(folder).fold(nil, []byte(query)))
	files, err := listFiles(nil, r.Dir, "")
	if err != nil || len(words) == 0 {
		return []Hit{}, 0, err
	}
	scores := make([]float64, len(files))
	err = r.readNotes(files, func() func(int, []byte) {
		rank := ranker{words: words, phrase: string(bytes.Join(words, []byte(" ")))}
		return func(i int, data []byte) { scores[i] = rank.score(files[i], data) }
	})
	if err != nil {
		return nil, 0, err
	}
	var found []int
	for i, score := range scores {
		if score > 0 {
			found = append(found, i)
		}
	}
	slices.SortFunc(found, func(a, b int) int {
		if scores[a] != scores[b] {
			return cmp.Compare(scores[b], scores[a])
		}
		return strings.Compare(files[a], files[b])
	})
	hits = []Hit{}
	for _, i := range found[:min(len(found), cmp.Or(limit, len(found)))] {
		if data, err := os.ReadFile(filepath.Join(r.Dir, files[i])); err == nil {
			n := parse(files[i], r.mask(data))
			hits = append(hits, Hit{n.ID, n.bestLine(words)})
		}
	}
	return hits, len(found), nil
}

type ranker struct {
	folder
	words      [][]byte
	phrase     string
	text, name []byte // reused from note to note
}

// score returns 0 for a note that lacks a word. Being called what was asked for
// beats having it in a name, which beats any number of mentions.
func (r *ranker) score(p string, data []byte) float64 {
	r.text, r.name = r.fold(r.text[:0], readable(data)), r.fold(r.name[:0], []byte(Name(p)))
	score := 0.0
	for _, word := range r.words {
		const typicalLength = 2000
		count := float64(bytes.Count(r.text, word))
		if count == 0 && !bytes.Contains(r.name, word) {
			return 0
		}
		score += count / (count + 0.3 + 0.9*float64(len(r.text))/typicalLength) // saturates as in BM25
	}
	var fields map[string]field
	const longestFrontmatter = 4096
	block, _ := text.Frontmatter(string(r.text[:min(len(r.text), longestFrontmatter, closingRule(r.text))]))
	if slices.ContainsFunc(r.words, func(word []byte) bool { return strings.Contains(block, string(word)) }) {
		fields = skimFields(block)
	}
	return score + 3*r.nameScore(append(fields["id"].values, string(r.name))) + 2*r.nameScore(fields["aliases"].values)
}

// closingRule returns an offset by which any frontmatter has ended.
func closingRule(s []byte) int {
	if end := bytes.Index(s, []byte("\n---")); end >= 0 && bytes.HasPrefix(s, []byte("---")) {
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

// bestLine returns the first line with the most words, in the body if it can.
func (n *Note) bestLine(words [][]byte) Place {
	var f folder
	var folded []byte
	best, most, number, offset := Place{Path: n.Path, Line: 1}, -1, 0, 0
	for line := range strings.Lines(n.Text) {
		folded = f.fold(folded[:0], []byte(line))
		number++
		score, at := 0, 0
		for _, word := range slices.Backward(words) {
			if i := bytes.Index(folded, word); i >= 0 {
				score, at = score+2, i*len(line)/len(folded)
			}
		}
		if offset >= n.body && strings.TrimSpace(line) != "" {
			score++
		}
		if offset += len(line); score > most {
			best.Line, best.Text, most = number, excerpt(strings.TrimRight(line, "\r\n"), at), score
		}
	}
	return best
}
