package notes

import (
	"slices"
	"strings"
)

// gapMark stands where lines of a note were left out.
const gapMark = "(…)\n"

func (n *Note) briefTitle() string { return "==> " + n.Path + " <==\n" }

// briefBody is the text for a briefing: the body, or the frontmatter if there is no body.
func (n *Note) briefBody() string {
	if body := strings.TrimSpace(n.Body()); body != "" {
		return body
	}
	return strings.TrimSpace(n.Text)
}

func (n *Note) briefSize() int { return len(n.briefTitle()) + len(n.briefBody()) + len("\n\n") }

// brief returns the note's part of a briefing in at most room bytes, or "" if that
// is too little. A shortened note keeps the line numbers in focus, in that order of
// priority, and then its start, or its end if it is in the timeline.
func (n *Note) brief(room int, focus []int) (part string, whole bool) {
	if room >= n.briefSize() {
		return n.briefTitle() + n.briefBody() + "\n\n", true
	}
	const leastOfALine = 40
	if room -= len(n.briefTitle()+"\n") + len(gapMark); room < leastOfALine {
		return "", false
	}
	lines := strings.Split(strings.TrimRight(n.Text, " \t\r\n"), "\n")
	first := len(lines) - 1 - strings.Count(n.briefBody(), "\n")
	var order []int
	for i := first; i < len(lines); i++ {
		order = append(order, i)
	}
	if InTimeline(n.Path) {
		slices.Reverse(order)
	}
	for _, number := range slices.Backward(focus) {
		if number <= len(lines) { // it may have been edited since
			order = slices.Insert(order, 0, number-1)
		}
	}
	kept := map[int]string{}
	for _, i := range order {
		if _, ok := kept[max(i, 0)]; ok || i < 0 {
			continue
		}
		_, joinsAbove := kept[i-1]
		if _, joinsBelow := kept[i+1]; !joinsAbove && !joinsBelow && i != first && i != len(lines)-1 {
			room -= len(gapMark) // this line splits a gap in two
		}
		if room -= len("\n"); len(lines[i]) > room {
			if room >= leastOfALine && (len(kept) == 0 || room >= 3*leastOfALine) {
				kept[i] = excerpt(lines[i], 0, room-len("…"))
			}
			break
		}
		kept[i], room = lines[i], room-len(lines[i])
	}
	if len(kept) == 0 {
		return "", false
	}
	var s strings.Builder
	inGap := false
	for i := range lines {
		line, ok := kept[i]
		if ok {
			s.WriteString(line + "\n")
		} else if !inGap && i >= first {
			s.WriteString(gapMark)
		}
		inGap = !ok && i >= first
	}
	return n.briefTitle() + s.String() + "\n", false
}
