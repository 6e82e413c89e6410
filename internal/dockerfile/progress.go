package dockerfile

import (
	"bytes"
	"fmt"
	"strings"
)

// maxLine is how much of a line Progress looks at, since a guest writes them.
const maxLine = 512

// Progress reads BuildKit's plain progress.
type Progress struct {
	// Step is called when a step begins, with a text such as "[2/5] RUN make".
	Step func(title string)
	// RanTriggers says that a base image has ONBUILD lines, which can copy any file.
	RanTriggers bool

	line []byte
	last string
}

func (p *Progress) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		if p.line = append(p.line, part[:min(len(part), maxLine-len(p.line))]...); bytes.HasSuffix(part, []byte("\n")) {
			p.read(strings.TrimSpace(string(p.line)))
			p.line = p.line[:0]
		}
	}
	return len(data), nil
}

func (p *Progress) read(line string) {
	number, title, _ := strings.Cut(line, " ")
	place, instruction, _ := strings.Cut(title, "] ")
	if !strings.HasPrefix(number, "#") || !strings.HasPrefix(place, "[") || place == "[internal" || place == "[auth" || title == p.last {
		return
	}
	// Older builders do not mark a trigger, but count it beyond the stage's own steps, as in [3/1].
	var step, of int
	_, _ = fmt.Sscanf(place[strings.LastIndexAny(place, "[ ")+1:], "%d/%d", &step, &of)
	p.RanTriggers = p.RanTriggers || strings.HasPrefix(instruction, "ONBUILD ") || step > of
	p.last = title
	p.Step(title)
}
