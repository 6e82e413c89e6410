package dates

import (
	"strings"
	"testing"
	"time"
)

var thursday = time.Date(2026, 3, 12, 15, 0, 0, 0, time.UTC)

func (s Span) String() string {
	short := func(t time.Time) string { return strings.TrimSuffix(t.UTC().Format(time.DateTime), " 00:00:00") }
	return short(s.From) + ".." + short(s.To)
}

func TestAsked(t *testing.T) {
	const fourth = "2026-03-04..2026-03-05"
	for question, want := range map[string]string{
		"2026-03-04": fourth, "2026/3/4": fourth, "2026年3月4日": fourth, "4.3.2026": fourth, "4 march, 2026": fourth,
		"mar. 4th, 2026": fourth, "4th of march 2026": fourth, "04-mar-2026": fourth, "8 days ago": fourth,
		"4/3/2026": fourth + " 2026-04-03..2026-04-04", "3/14/2026": "2026-03-14..2026-03-15",
		"2026-03-04t05": "2026-03-04 05:00:00..2026-03-04 06:00:00", "2026-03-04 05:06": "2026-03-04 05:06:00..2026-03-04 05:07:00",
		"2026-03-04t05:06:07+01:00": "2026-03-04 04:06:07..2026-03-04 04:06:08",
		"2026-w10":                  "2026-03-02..2026-03-09", "last week": "2026-03-02..2026-03-09",
		"february 2026": "2026-02-01..2026-03-01", "2026-02": "2026-02-01..2026-03-01", "last month": "2026-02-01..2026-03-01",
		"yesterday's": "2026-03-11..2026-03-12", "last thursday": "2026-03-05..2026-03-06", "this year": "2026-01-01..2027-01-01",
		"in 2025?": "2025-01-01..2026-01-01", "the past two days": "2026-03-10..2026-03-13", "since november": "2025-11-01..2026-03-13 15:00:00",
		"between march 4 and march 6, 2026": "2000-03-04..2000-03-05 2026-03-04..2026-03-07",
		"port 2024":                         "", "may i ask": "", "from jan": "", "2026-02-30": "", "v2026.1": "", "120260304": "", "this one": "", "the last time": "",
	} {
		spans, _ := InQuestion(question, thursday)
		var got []string
		for _, s := range spans {
			got = append(got, s.String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q is %q, want %q", question, got, want)
		}
	}
}

func TestTodayIsTheAskersOwn(t *testing.T) {
	spans, rest := InQuestion("what broke today?", thursday.In(time.FixedZone("", 10*3600)))
	if got := spans[0].String(); got != "2026-03-12 14:00:00..2026-03-13 14:00:00" || strings.TrimSpace(rest) != "what broke" {
		t.Errorf("got %s and %q", got, rest)
	}
}

func TestNearnessFadesWithDistance(t *testing.T) {
	spans, _ := InQuestion("on 4 march", thursday)
	last := 1.1
	for _, date := range []string{"2019-03-04t23:59:59z", "2026-03-05", "2026-03-01", "2026-03", "2026-03-20", "2026-07-04"} {
		m, _ := First([]byte(date))
		nearness := spans.Nearness(m.Span)
		if nearness >= last {
			t.Errorf("%s is %v near, and the one before %v", date, nearness, last)
		}
		last = nearness
	}
}

func FuzzAsked(f *testing.F) {
	f.Add("since 4/3/2026, between may 1 and 2026-03-04t05:06:07+01:00 or 3 weeks ago 2026年3月")
	f.Fuzz(func(t *testing.T, s string) {
		for _, m := range Append(nil, []byte(s)) {
			if m.Start < 0 || m.Start >= m.End || m.End > len(s) || !m.From.Before(m.To) {
				t.Fatalf("%+v", m)
			}
		}
		if spans, rest := InQuestion(s, thursday); len(spans) == 0 && rest != s {
			t.Fatalf("the rest is %q", rest)
		}
	})
}

func TestNearestInMissesNoDate(t *testing.T) {
	for _, question := range []string{"4 march 2026", "2 january 2026", "1 january 2020", "on 30 december", "in 1999", "4/1/2026"} {
		spans, _ := InQuestion(question, thursday)
		for at := time.Date(1998, 11, 1, 9, 0, 0, 0, time.UTC); at.Year() < 2027; at = at.Add(9 * day) {
			stamp := []byte(strings.ToLower(at.Format(time.RFC3339)))
			m, _ := First(stamp)
			if got := spans.NearestIn(append([]byte("2012-07-01t00:00:00z 2012-07-01t01:00:00z "), stamp...)); got != spans.Nearness(m.Span) {
				t.Fatalf("%s is %v near %s, want %v", stamp, got, question, spans.Nearness(m.Span))
			}
		}
	}
}
