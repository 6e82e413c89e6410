package notes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestContextKeepsToItsBudget(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		files := map[string]string{ReadmePath: Readme}
		var hits []Hit
		for i := range random.IntN(80) {
			p := fmt.Sprintf("%s/%s%d.md", Folders()[random.IntN(len(Folders()))], strings.Repeat("n", random.IntN(60)), i)
			for range random.IntN(1 << random.IntN(7)) {
				files[p] += strings.Repeat("tëxt ", random.IntN(1<<random.IntN(9))) + "\n"
			}
			if files[p] += ""; random.IntN(8) == 0 {
				hits = append(hits, Hit{Place: Place{Path: p, Line: 1 + random.IntN(20)}}, Hit{Place: Place{Path: p, Line: 1 + random.IntN(20)}})
			}
		}
		x := indexOf(files)
		for budget := MinBudget; budget < 100000; budget += budget / 3 {
			b := x.brief(hits, budget)
			if b.Tokens > budget || len(b.Notes)+len(b.LeftOut) != len(files) || len(b.LeftOut) > 0 != strings.Contains(b.Text, "Left out:") || !utf8.ValidString(b.Text) {
				t.Fatalf("seed %d: a budget of %d gives %d tokens:\n%s", seed, budget, b.Tokens, b.Text)
			}
			if budget > 2000 && len(b.LeftOut)+len(b.Shortened) > 0 && b.Tokens < budget*3/4 {
				t.Fatalf("seed %d: only %d of %d tokens are used", seed, b.Tokens, budget)
			}
		}
	}
}

func TestNoKindOfNoteCrowdsOutAnother(t *testing.T) {
	for _, crowded := range []string{"knowledge/preferences/", "workstreams/active/", "timeline/daily/2020-01-01-", "knowledge/facts/"} {
		files := map[string]string{
			ReadmePath:                             strings.Repeat("The rules.\n", 3000),
			"knowledge/preferences/a.md":           "Tabs, not spaces.\n",
			"workstreams/active/a-billing.md":      "Migrate the billing tables. " + strings.Repeat("And so on. ", 3000),
			"timeline/raw/2026-02-01T10-events.md": strings.Repeat("- earlier\n", 3000) + "- Production is frozen\n",
		}
		for i := range 200 {
			files[fmt.Sprintf("%sn%03d.md", crowded, i)] = strings.Repeat("- keep answers short\n", 30)
		}
		b := indexOf(files).brief(nil, 4000)
		for _, want := range []string{"The rules.", "Tabs, not spaces.", "Migrate the billing", "Production is frozen"} {
			expect.Contains(t, b.Text, want)
		}
		expect.Contains(t, b.Text[strings.LastIndex(b.Text, "Left out:"):], Name(b.LeftOut[0])+", "+Name(b.LeftOut[1]))
		if !slices.Contains(b.Shortened, "workstreams/active/a-billing.md") {
			t.Errorf("shortened: %v", b.Shortened)
		}
	}
}

func TestATopicBringsItsLines(t *testing.T) {
	filler := strings.Repeat("Something else.\n", 500)
	files := expect.Files{ReadmePath: Readme, "comms/email/z.md": filler + "Invoices go out on the 3rd.\n" + filler, "workstreams/active/w.md": "In hand.\n"}
	for i := range 50 {
		files[fmt.Sprintf("knowledge/facts/%d.md", i)] = filler
	}
	vault := vaultOf(t, files)
	if text := expect.Must(vault.Context("", 1000, thursday)).Text; strings.Contains(text, "Invoices") {
		t.Errorf("without a topic:\n%s", text)
	}
	text := expect.Must(vault.Context("invoicing", 1000, thursday)).Text
	expect.Contains(t, text, gapMark+"Invoices go out on the 3rd.\n"+gapMark)
	expect.Contains(t, text, "In hand.")
}
