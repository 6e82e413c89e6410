package termmodes

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

var replays = []struct{ lost, tail, want string }{
	{"", "é\r\n^[31mred^[m^[2A", "é\r\n^[31mred^[m^[2A"},
	{"", "a^[6n^[c^[?u^]11;?\a^]52;c;eA==\a\a^P+q544e^\\^[3J^[18tb", "ab"},
	{"", "old^[2J^[Hnew", "^[Hnew"},
	{"", "$ vi^[?1049hfile^[?1049l$ ", "$ vi$ "},
	{"", "$ vi^[?1049h^[?2004hfile", "$ vi^[?1049h^[?2004h^[Hfile"},
	{"^[?1049h^[3", "1mcut^[5;1Hfile", "^[?1049h^[5;1Hfile"},
	{"^[?1049h", "^[Hfile^[?1049l$ ", "$ "},
	{"", "a^[3", "a^[3"},
	{"", "^]0;✳ a title\ab", "b"},
	{"", "^[?" + strings.Repeat("6;", 40) + "nb", "b"},
	{"", "a\xe2\x94", "a\xe2\x94"},
}

func TestReplay(t *testing.T) {
	for _, tt := range replays {
		tracker := New()
		tracker.Observe([]byte(escaped(tt.lost + tt.tail)))
		expect.Equal(t, string(tracker.Replay([]byte(escaped(tt.tail)), tt.lost != "")), escaped(tt.want))
	}
}

func TestQuestionsAndTitles(t *testing.T) {
	tracker, answers := New(), ""
	tracker.OnQuestion = func(answer string) { answers += answer }
	tracker.Observe([]byte(escaped("^[6n^]0;first\a^[>c^]2;a; b^\\^[c")))
	expect.Equal(t, answers, escaped("^[1;1R^[?62;22c"))
	expect.Equal(t, tracker.Title(), "a; b")
}

func FuzzReplayAsksNothing(f *testing.F) {
	for _, tt := range replays {
		f.Add([]byte(escaped(tt.tail)), tt.lost != "")
	}
	f.Fuzz(func(t *testing.T, output []byte, isCut bool) {
		first, second := New(), New()
		first.Observe(output)
		second.OnQuestion = func(string) { t.Errorf("the replay of %q has a question", output) }
		second.Observe(first.Replay(output, isCut))
	})
}
