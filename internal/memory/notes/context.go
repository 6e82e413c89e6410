package notes

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/memory/text"
)

// bytesPerToken is the usual rule of thumb; no one tokenizer is right for all models.
const bytesPerToken = 4

// MinBudget is the smallest budget that has room to say what was left out.
const MinBudget = 100

// Briefing is what an agent should read first.
type Briefing struct {
	Text    string   `json:"text"`
	Tokens  int      `json:"tokens"`
	Notes   []string `json:"notes"`
	LeftOut []string `json:"left_out"`
}

// Context returns the notes that matter most and fit in budget tokens. Its text
// ends by saying what it left out.
func (x *Index) Context(budget int) Briefing {
	const footerRoom = 300
	b := Briefing{Notes: []string{}, LeftOut: []string{}}
	size := min(budget, math.MaxInt32) * bytesPerToken
	var out strings.Builder
	timelineRoom := size / 4
	for _, n := range x.byImportance() {
		room := size - footerRoom - out.Len()
		title, body := "==> "+n.Path+" <==\n", text.Terminated(strings.TrimSpace(n.Body()))+"\n"
		if InTimeline(n.Path) {
			// The latest events must not crowd out the rest, so they go in by the line.
			body = tail(body, min(room, timelineRoom)-len(title))
			if timelineRoom -= len(title) + len(body); strings.HasPrefix(body, cutMark) || body == "" {
				timelineRoom = 0
			}
		}
		if body == "" || len(title)+len(body) > room {
			b.LeftOut = append(b.LeftOut, n.Path)
			continue
		}
		out.WriteString(title + body)
		b.Notes = append(b.Notes, n.Path)
	}
	out.WriteString(footer(b.LeftOut, footerRoom))
	b.Text, b.Tokens = out.String(), (out.Len()+bytesPerToken-1)/bytesPerToken
	return b
}

const cutMark = "(earlier lines left out)\n"

// tail returns s, or as many of its last lines as fit in room.
func tail(s string, room int) string {
	if len(s) <= room {
		return s
	}
	_, last, _ := strings.Cut(s[len(s)-max(room-len(cutMark), 0):], "\n")
	if strings.TrimSpace(last) == "" {
		return ""
	}
	return cutMark + last
}

// byImportance orders the rules, preferences, work in hand, the latest events,
// what else is known by how often it is linked, and last what is over.
func (x *Index) byImportance() []*Note {
	linked := map[string]int{}
	for _, l := range x.links() {
		for _, p := range l.leadsTo {
			linked[p]++
		}
	}
	rank := func(n *Note) int {
		for i, prefix := range []string{ReadmePath, "knowledge/preferences/", "workstreams/active/", "timeline/"} {
			if strings.HasPrefix(n.Path, prefix) {
				return i - 4
			}
		}
		if strings.HasPrefix(n.Path, "comms/") || strings.HasPrefix(n.Path, "workstreams/") {
			return 1
		}
		return 0
	}
	latest := map[*Note]time.Time{}
	for _, p := range x.filesUnder("timeline") {
		latest[x.byPath[p]], _, _ = period(Name(p))
	}
	return slices.SortedStableFunc(slices.Values(x.Notes), func(a, b *Note) int {
		if InTimeline(a.Path) && InTimeline(b.Path) {
			return cmp.Or(latest[b].Compare(latest[a]), strings.Compare(Name(b.Path), Name(a.Path)))
		}
		return cmp.Or(rank(a)-rank(b), linked[b.Path]-linked[a.Path])
	})
}

func footer(leftOut []string, room int) string {
	if len(leftOut) == 0 {
		return "No note was left out.\n"
	}
	counts := map[string]int{}
	for _, p := range leftOut {
		folder, _, nested := strings.Cut(p, "/")
		if !nested {
			folder = "."
		}
		counts[folder]++
	}
	start, end := fmt.Sprintf("Left out: %d of the notes (", len(leftOut)), "). Find them with `sandbox memory search`, or raise --budget.\n"
	var parts []string
	for _, folder := range slices.Sorted(maps.Keys(counts)) {
		part := fmt.Sprintf("%d in %s/", counts[folder], folder)
		if len(start+strings.Join(parts, ", ")+", "+part+", …"+end) > room {
			parts = append(parts, "…")
			break
		}
		parts = append(parts, part)
	}
	return start + strings.Join(parts, ", ") + end
}
