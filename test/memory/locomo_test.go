package memory_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/memory/notes"
)

var locomo = flag.String("locomo", "", "the absolute path of data/locomo10.json from github.com/snap-research/locomo")

// conversation is a sample of LoCoMo (Maharana et al., 2024; CC BY-NC 4.0).
type conversation struct {
	Sittings  map[string]json.RawMessage `json:"conversation"`
	Questions []struct {
		Text     string   `json:"question"`
		Evidence []string `json:"evidence"`
		Category int      `json:"category"`
	} `json:"qa"`
}

// BenchmarkLoCoMo reports how much of each question's published evidence is among
// the first five notes and lines of recall. Tune on the first half only.
func BenchmarkLoCoMo(b *testing.B) {
	if *locomo == "" {
		b.Skip("-locomo does not name the data")
	}
	var all []conversation
	expect.OK(b, json.Unmarshal(expect.Must(os.ReadFile(*locomo)), &all))
	for half, name := range []string{"tuning", "held-out"} {
		b.Run(name, func(b *testing.B) {
			var inNotes, inLines, questions float64
			for i := half; i < len(all); i += 2 {
				v, turns := all[i].vault(b)
				for _, q := range all[i].Questions {
					const unanswerable = 5
					if evidence := placesOf(q.Evidence, turns); len(evidence) > 0 && q.Category != unanswerable {
						var hits []notes.Place
						out, _ := v.memory("recall", "--json", "--limit", "50", "--", q.Text).Output() // it exits with 1 for none
						expect.OK(b, json.Unmarshal(out, &hits))
						inNotes += amongFirstFive(hits, evidence, func(p notes.Place) string { return p.Path })
						inLines += amongFirstFive(hits, evidence, func(p notes.Place) string { return fmt.Sprint(p.Path, p.Line) })
						questions++
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(questions, "questions")
			b.ReportMetric(100*inNotes/questions, "note@5")
			b.ReportMetric(100*inLines/questions, "line@5")
		})
	}
}

// vault has a note for each sitting and a line for each turn. It returns those lines by their ids.
func (c conversation) vault(b *testing.B) (vault, map[string]notes.Place) {
	files, places := map[string]string{}, map[string]notes.Place{}
	for key, raw := range c.Sittings {
		number, err := strconv.Atoi(strings.TrimPrefix(key, "session_"))
		if err != nil {
			continue
		}
		var date string
		var turns []struct {
			Speaker string `json:"speaker"`
			Text    string `json:"text"`
			ID      string `json:"dia_id"`
			Photo   string `json:"blip_caption"`
		}
		expect.OK(b, json.Unmarshal(c.Sittings[key+"_date_time"], &date))
		expect.OK(b, json.Unmarshal(raw, &turns))
		id := fmt.Sprintf("chat-%02d", number)
		path, lines := "comms/chat/"+id+".md", []string{"---", "id: " + id, "type: chat", "aliases: []", "---", "# " + date}
		for _, turn := range turns {
			if turn.Photo != "" {
				turn.Text += " (photo: " + turn.Photo + ")"
			}
			lines = append(lines, strings.Join(strings.Fields("- "+turn.Speaker+": "+turn.Text), " "))
			places[turn.ID] = notes.Place{Path: path, Line: len(lines)}
		}
		files[path] = strings.Join(lines, "\n") + "\n"
	}
	v := newVault(b, memorytest.Remote{})
	memorytest.Write(b, v.dir, files)
	run(b, v.memory("init"))
	return v, places
}

// turnID allows for the ways in which the published ids are mistyped.
var turnID = regexp.MustCompile(`D:?0*(\d+):0*(\d+)`)

func placesOf(evidence []string, turns map[string]notes.Place) (places []notes.Place) {
	for _, id := range turnID.FindAllStringSubmatch(strings.Join(evidence, " "), -1) {
		if place, ok := turns["D"+id[1]+":"+id[2]]; ok {
			places = append(places, place)
		}
	}
	return places
}

// amongFirstFive returns the share of the wanted keys that are among the first five different ones.
func amongFirstFive(hits, wanted []notes.Place, key func(notes.Place) string) (share float64) {
	distinct := func(places []notes.Place) (keys []string) {
		for _, p := range places {
			if !slices.Contains(keys, key(p)) {
				keys = append(keys, key(p))
			}
		}
		return keys
	}
	found, keys := distinct(hits), distinct(wanted)
	for _, k := range keys {
		if slices.Contains(found[:min(len(found), 5)], k) {
			share += 1 / float64(len(keys))
		}
	}
	return share
}
