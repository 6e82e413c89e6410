package notes

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/memory/words"
)

// bytesPerToken is the usual rule of thumb; no one tokenizer is right for all models.
const bytesPerToken = 4

// MinBudget is the smallest budget that has room to say what was left out.
const MinBudget = 100

// Briefing is what an agent should read first.
type Briefing struct {
	Text      string   `json:"text"`
	Tokens    int      `json:"tokens"`
	Notes     []string `json:"notes"`
	Shortened []string `json:"shortened"` // of Notes
	LeftOut   []string `json:"left_out"`
}

// Context returns the notes that matter most and fit in budget tokens, with
// most room for those about topic, if that is not "". Its text ends by naming
// what it left out.
func (r Reader) Context(topic string, budget int, now time.Time) (Briefing, error) {
	const topicLines = 40
	hits, err := r.Recall(topic, topicLines, now)
	if err != nil {
		return Briefing{}, err
	}
	x, err := r.Load()
	if err != nil {
		return Briefing{}, err
	}
	return x.brief(hits, budget), nil
}

// section is a group of notes that share a part of the budget, the most important first.
type section struct {
	weight int
	least  int // a note with fewer bytes is left out; if 0, notes are filled one at a time
	notes  []*Note
}

func (x *Index) brief(hits []Hit, budget int) Briefing {
	b := Briefing{Notes: []string{}, Shortened: []string{}, LeftOut: []string{}}
	focus := map[string][]int{}
	for _, h := range hits {
		focus[h.Path] = append(focus[h.Path], h.Line)
	}
	sections, size := x.sections(hits), min(budget, math.MaxInt32)*bytesPerToken
	wants, weights, wanted := make([]int, len(sections)), make([]int, len(sections)), 0
	for i, s := range sections {
		for _, n := range s.notes {
			wants[i] += n.briefSize()
		}
		weights[i], wanted = s.weight, wanted+wants[i]
	}
	footerRoom := max(300, size/12)
	if wanted+len(nothingLeftOut+"\n") <= size {
		footerRoom = len(nothingLeftOut + "\n")
	}
	var out strings.Builder
	var leftOut []*Note
	for i, s := range sections {
		// Divide again for each section, so that unused room goes to the next.
		room := share(size-footerRoom-out.Len(), wants[i:], weights[i:])[0]
		rooms := s.allocate(room)
		for j, n := range s.notes {
			part, whole := n.brief(rooms[j], focus[n.Path])
			if part == "" {
				b.LeftOut, leftOut = append(b.LeftOut, n.Path), append(leftOut, n)
				continue
			}
			if b.Notes = append(b.Notes, n.Path); !whole {
				b.Shortened = append(b.Shortened, n.Path)
			}
			if out.WriteString(part); j+1 < len(rooms) && rooms[j+1] > 0 {
				rooms[j+1] += rooms[j] - len(part)
			}
		}
	}
	out.WriteString(footer(leftOut, len(b.Shortened), min(size-out.Len(), 2*footerRoom)))
	b.Text, b.Tokens = out.String(), (out.Len()+bytesPerToken-1)/bytesPerToken
	return b
}

// sections groups the notes into the README, the topic, preferences, active
// workstreams, the latest events, and the rest. The rest is ordered by incoming
// links, with comms and inactive workstreams last.
func (x *Index) sections(hits []Hit) []*section {
	rules, topic := &section{weight: 2}, &section{weight: 8, least: 400}
	preferences, active := &section{weight: 2, least: 120}, &section{weight: 2, least: 240}
	events, rest := &section{weight: 2}, &section{weight: 1, least: 600}
	for _, h := range hits {
		if n := x.byPath[h.Path]; n != nil && n.Path != ReadmePath && !isConflictCopy(n.Path) && !slices.Contains(topic.notes, n) {
			topic.notes = append(topic.notes, n)
		}
	}
	// Notes beyond the limit go to their usual section, where they may still fit.
	const maxOnTopic = 8
	topic.notes = topic.notes[:min(len(topic.notes), maxOnTopic)]
	linked := map[string]int{}
	for _, l := range x.links() {
		for _, p := range l.targets {
			linked[p]++
		}
	}
	type ranked struct {
		*Note
		rank  int
		began time.Time
	}
	all := make([]ranked, len(x.Notes))
	var normalizer words.Normalizer
	for i, n := range x.Notes {
		switch all[i] = (ranked{Note: n, rank: -linked[n.Path]}); {
		case InTimeline(n.Path):
			all[i].rank, all[i].began = 0, dateOfName(&normalizer, n.Path).From
		case strings.HasPrefix(n.Path, "comms/"), statusByPlace(n.Path) == "completed", statusByPlace(n.Path) == "someday":
			all[i].rank, all[i].began = all[i].rank+math.MaxInt32, dateOfName(&normalizer, n.Path).From
		}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.rank, b.rank), b.began.Compare(a.began)) })
	for _, n := range all {
		s := rest
		switch {
		case slices.Contains(topic.notes, n.Note):
			continue
		case n.Path == ReadmePath:
			s = rules
		case strings.HasPrefix(n.Path, "knowledge/preferences/"):
			s = preferences
		case statusByPlace(n.Path) == "active":
			s = active
		case InTimeline(n.Path):
			s = events
		}
		s.notes = append(s.notes, n.Note)
	}
	return []*section{rules, topic, preferences, active, events, rest}
}

// allocate returns the bytes for each note. It divides room among as many of the first
// notes as can each get the section's minimum. The first note is always included.
func (s *section) allocate(room int) []int {
	var wants []int
	left := room
	for _, n := range s.notes {
		least := n.briefSize()
		if s.least > 0 {
			least = min(least, len(n.briefTitle())+s.least)
		}
		if least > left && len(wants) > 0 && s.least > 0 || left <= 0 {
			break
		}
		if wants = append(wants, n.briefSize()); s.least == 0 {
			wants[len(wants)-1] = min(least, left)
		}
		left -= least
	}
	rooms := share(room, wants, slices.Repeat([]int{1}, len(wants)))
	return append(rooms, make([]int, len(s.notes)-len(rooms))...)
}

// share divides room by weight. Any part of a share that is not wanted goes to the others.
func share(room int, wants, weights []int) []int {
	order, total := make([]int, len(wants)), 0
	for i := range order {
		order[i], total = i, total+weights[i]
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(wants[a]*weights[b], wants[b]*weights[a]) })
	parts := make([]int, len(wants))
	for _, i := range order {
		parts[i] = min(wants[i], max(room, 0)*weights[i]/total)
		room, total = room-parts[i], total-weights[i]
	}
	return parts
}

const nothingLeftOut = "No note was left out."

// footer is one line of at most room bytes, with as many of the names as fit.
func footer(leftOut []*Note, shortened, room int) string {
	end := "\n"
	if shortened > 0 {
		end = fmt.Sprintf(" Shortened: %d; `sandbox memory show ID` prints one whole.\n", shortened)
	}
	if len(leftOut) == 0 {
		return nothingLeftOut + end
	}
	counts := map[string]int{}
	var folders, names []string
	for _, n := range leftOut {
		folder, _, nested := strings.Cut(n.Path, "/")
		if !nested {
			folder = "."
		}
		counts[folder]++
		names = append(names, Name(n.Path))
	}
	for _, folder := range slices.Sorted(maps.Keys(counts)) {
		folders = append(folders, fmt.Sprintf("%d in %s/", counts[folder], folder))
	}
	start, end := fmt.Sprintf("Left out: %d of the notes (", len(leftOut)), ". Find them with `sandbox memory recall`, or raise --budget."+end
	start += list(folders, (room-len(start+end))/2) + "): "
	return start + list(names, room-len(start+end)) + end
}

// list joins as many items as fit in room, and marks it if there are more.
func list(items []string, room int) string {
	const more = "…"
	var s strings.Builder
	for i, item := range items {
		item = strings.Join(strings.Fields(item), " ")
		if i == len(items)-1 && s.Len()+len(item) <= room {
			return s.String() + item
		}
		if s.Len()+len(item+", "+more) > room {
			break
		}
		s.WriteString(item + ", ")
	}
	return s.String() + more
}
