package notes

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
)

// thursday is when the questions are asked.
var thursday = time.Date(2026, 3, 12, 15, 0, 0, 0, time.UTC)

func vaultOf(t *testing.T, files expect.Files) Reader {
	return Reader{Dir: files.Write(t, t.TempDir())}
}

func texts(hits []Hit) (all []string) {
	for _, h := range hits {
		all = append(all, h.Text)
	}
	return all
}

func TestRecallPutsTheAnswerFirst(t *testing.T) {
	vault := vaultOf(t, expect.Files{
		ReadmePath: Readme,
		"entities/people/ann.md": "---\nid: ann\ntype: person\naliases: [Ann Lee]\nphone: 555 0100\n---\n" +
			"Leads the payments team.\n\nEmail: ann@example.com\n\nShe bought a violin.\n",
		"entities/people/bob.md":          "Leads the search team.\n\nEmail: bob@example.com\n",
		"entities/people/quentin.md":      "---\nid: quentin\n---\n",
		"entities/projects/staging.md":    "---\nid: staging\ntype: project\naliases: [the playpen]\n---\nWhere we try things.\n",
		"knowledge/procedures/release.md": "- [Rolling back](#rolling-back)\n\n# Tagging\n\nRun make tag.\n\n# Rolling back\n\nRun make undo.\n",
		"knowledge/facts/tickets.md":      "OPS-1420 is about disks.\n\nOPS-142 is about certificates.\n\n142 people work in ops.\n",
		"comms/chat/2026-02-02-lunch.md": "Ann: Bob, where will you go in the summer?\nBob: Lisbon, by train.\nAnn: Nice.\n" +
			"Bob: I have started climbing.\nAnn: Bob, climbing scares me.\n",
		"timeline/raw/2026-03-11T09-events.md": "- 2026-03-11T09:00:00Z Rotated the signing key\n",
		"timeline/daily/2026-03-04.md":         "- 2026-03-04T08:00:00Z Deployed the importer\n- 2026-03-04T09:00:00Z Restarted [[staging]] after a crash\n",
		"timeline/monthly/2025-11.md":          "- 2025-11-20T08:00:00Z Deployed the exporter\n- 2025-11-21T08:00:00Z Restarted the mailer\n",
		"scripts.md": "Резервные копии базы лежат в Хельсинки.\n\n数据库的备份在东京。\n\n会議は月曜日に大阪で開かれます。\n\n서버는 서울에 있습니다.\n\n" +
			"ประชุมที่กรุงเทพวันศุกร์\n\nالخادم موجود في القاهرة\n\nसर्वर मुंबई में है\n\nDie Rechnungen liegen in Zürich.\n",
		"wide.md":  "\xff\xfeq\x00u\x00o\x00k\x00k\x00a\x00\r\x00\n\x00",
		"latin.md": "The caf\xe9 opens at nine.\r",
	})
	for question, want := range map[string]string{
		"What is Ann's email?":                  "ann@example.com",
		"bob email":                             "bob@example.com",
		"Ann Lee's phone number":                "555 0100",
		"Who is Ann Lee?":                       "Leads the payments",
		"Who is Quentin?":                       "quentin",
		"What did she buy?":                     "bought a violin",
		"Does anyone play an instrument?":       "violin",
		"certifciates":                          "OPS-142 is",
		"What is OPS-142?":                      "OPS-142 is",
		"How do I roll back a release?":         "make undo",
		"Where does Bob go this summer?":        "Lisbon",
		"What does Bob say of climbing?":        "I have started",
		"When was the playpen restarted?":       "after a crash",
		"What happened yesterday?":              "signing key",
		"what did we deploy in November 2025":   "exporter",
		"what was deployed on Nov 20th":         "exporter",
		"what did we deploy last week":          "importer",
		"2025-11-21":                            "mailer",
		"Где лежит резервная копия?":            "Хельсинки",
		"备份在哪里？":                                "东京",
		"会議はどこですか":                              "大阪",
		"서버가 어디에 있나요?":                          "서울",
		"ประชุมที่ไหน":                          "กรุงเทพ",
		"أين خادم":                              "القاهرة",
		"सर्वर कहाँ है":                         "मुंबई",
		"Wo liegt die Rechnung?":                "Zürich",
		"quokkas":                               "quokka",
		"When does the cafe open?":              "café",
		strings.Repeat("and ", 5000) + "mailer": "mailer",
	} {
		if got := texts(expect.Must(vault.Recall(question, 3, thursday))); len(got) == 0 || !strings.Contains(got[0], want) {
			t.Errorf("%.50s: got %q, want %q first", question, got, want)
		}
	}
	for _, question := range []string{"", "?!", "Where is the xylophone?", "What happened on 1 May 1999?"} {
		expect.Equal(t, expect.Must(vault.Recall(question, 3, thursday)), []Hit{})
	}
}

// There are more notes than are read closely, and the newest is the longest and has the fewest mentions.
func TestTheNewestOfLikeEventsComesFirst(t *testing.T) {
	files := expect.Files{}
	for i := range 300 {
		at := thursday.Add(time.Duration(i-300) * time.Hour)
		data, _ := AddEvent(nil, at, fmt.Sprint("Moved staging to Postgres ", i))
		data, _ = AddEvent(data, at, "Staging Postgres is fine")
		files[EventPath(at)] = string(data)
	}
	data, _ := AddEvent(nil, thursday, "Moved staging to Postgres 300")
	data, _ = AddEvent(data, thursday, "After a long night, Postgres 301 is what we moved the old staging box to")
	data, _ = AddEvent(data, thursday, strings.Repeat("Nothing to report. ", 200))
	files[EventPath(thursday)] = string(data)
	vault := vaultOf(t, files)

	recalled := texts(expect.Must(vault.Recall("Which Postgres did staging move to?", 3, thursday)))
	for i, want := range []string{"Postgres 301", "Postgres 300", "Postgres 299"} {
		expect.Contains(t, recalled[i], want)
	}
	searched, total, err := vault.Search("staging postgres", 1)
	expect.OK(t, err)
	expect.Equal(t, total, 301)
	expect.Contains(t, searched[0].Text, "Postgres 301")
	expect.Equal(t, len(expect.Must(vault.Recall("postgres", 0, thursday))), 602)
}

func TestRecallSeesOnlyWhatTheMaskLeaves(t *testing.T) {
	vault := vaultOf(t, expect.Files{"a.md": "The token is hunter22222.\n"})
	vault.Mask = func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("hunter22222"), []byte("[secret]")) }
	expect.Equal(t, texts(expect.Must(vault.Recall("token", 0, thursday))), []string{"The token is [secret]."})
	expect.Equal(t, expect.Must(vault.Recall("hunter22222", 0, thursday)), []Hit{})
}

func TestNotesOfAnySizeAreReadWhole(t *testing.T) {
	for _, size := range []int{4096, 64<<10 - 1, 64 << 10, 64<<10 + 1, 1 << 20} {
		vault := vaultOf(t, expect.Files{"a.md": strings.Repeat("\n", size-len("quokka")) + "quokka"})
		expect.Equal(t, expect.Must(vault.Recall("quokka", 0, thursday)), []Hit{{"a", Place{"a.md", size - 5, "quokka"}}})
	}
}

func TestTodayIsAWordWhereNothingIsOfThatDate(t *testing.T) {
	files := expect.Files{"keys.md": "Alt+O opens a note.\n\n# More\n\nAlt+D opens the note for today.\n"}
	expect.Contains(t, expect.Must(vaultOf(t, files).Recall("open today's note", 1, thursday))[0].Text, "Alt+D")
	files[EventPath(thursday)] = "- Opened a note\n"
	expect.Equal(t, texts(expect.Must(vaultOf(t, files).Recall("which note did I open today", 1, thursday))), []string{"- Opened a note"})
}

func TestAnAliasFindsEventsInALargeVault(t *testing.T) {
	files := expect.Files{"staging.md": "---\naliases: [playpen]\n---\n", EventPath(thursday): "- Rebuilt [[staging]]\n"}
	for i := range 1100 {
		files[EventPath(thursday.Add(time.Duration(-1-i)*time.Hour))] = "- Nothing\n"
	}
	if got := texts(expect.Must(vaultOf(t, files).Recall("What happened to the playpen?", 5, thursday))); !slices.Contains(got, "- Rebuilt [[staging]]") {
		t.Errorf("got %q", got)
	}
}

func TestSearchShowsALineWithoutLetters(t *testing.T) {
	hits, _, err := vaultOf(t, expect.Files{"a.md": "Mood:\n\n🎉 :-)\n"}).Search("🎉", 0)
	expect.OK(t, err)
	expect.Equal(t, hits, []Hit{{"a", Place{"a.md", 3, "🎉 :-)"}}})
}

func TestANumberIsNotTheTimeOfAnEvent(t *testing.T) {
	vault := vaultOf(t, expect.Files{"timeline/a.md": "- 2026-03-04T05:06:07Z Postgres 15\n- 2026-03-15T15:15:15Z Postgres 17\n"})
	expect.Contains(t, expect.Must(vault.Recall("postgres 15", 1, thursday))[0].Text, "Postgres 15")
	hits, _, err := vault.Search("postgres 15", 1)
	expect.OK(t, err)
	expect.Contains(t, hits[0].Text, "Postgres 15")
}
