package dates

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Spans are the times that a question asks about.
type Spans []Span

// Nearness returns the highest Nearness of any of the spans.
func (spans Spans) Nearness(other Span) (most float64) {
	for _, s := range spans {
		most = max(most, s.Nearness(other))
	}
	return most
}

// NearestIn returns the Nearness of the nearest date in s.
func (spans Spans) NearestIn(s []byte) (most float64) {
	var room [2]Mention
	var far []byte // a log repeats one day on line after line
	for c := range years(s, spans.yearStarts()) {
		if far != nil && bytes.HasPrefix(s[c.at:], far) {
			continue
		}
		for _, m := range appendAround(room[:0], c) {
			nearness := spans.Nearness(m.Span)
			if most = max(most, nearness); most == 1 {
				return most
			}
			if nearness == 0 && m.Start == c.at && m.End-m.Start > len(time.DateOnly) {
				far = s[c.at : c.at+len(time.DateOnly)]
			}
		}
	}
	return most
}

// yearStarts returns prefixes of the years that can be near. Longer prefixes are
// faster to search for.
func (spans Spans) yearStarts() []string {
	if len(spans) != 1 || spans[0].anyYear {
		return centuries
	}
	first, last := strconv.Itoa(spans[0].From.Add(-maxGap).Year()), strconv.Itoa(spans[0].To.Add(maxGap).Year())
	switch {
	case len(first) != 4 || len(last) != 4 || first[:3] != last[:3]:
		return centuries
	case first == last:
		return []string{first}
	default:
		return []string{first[:3]}
	}
}

// InQuestion returns the times that a question names, and the question without them.
// Besides the dates of Append, it accepts a day or month without a year, a year
// after "in", and "yesterday", "last week", "3 days ago" or "last Monday", which are
// relative to now and use its time zone. "Since" and "between" make longer spans.
func InQuestion(question string, now time.Time) (spans Spans, rest string) {
	found := Append(nil, []byte(question))
	isDated := len(found) > 0
	all := tokens(question)
	for i := 0; i < len(all); i++ {
		if slices.ContainsFunc(found, func(m Mention) bool { return m.Start < all[i].end && all[i].start < m.End }) {
			continue
		}
		word := func(n int) string {
			if i+n < 0 || i+n >= len(all) {
				return ""
			}
			return all[i+n].text
		}
		span, n := partial(word)
		if n == 0 && !isDated { // "the last week before 4 March 2026" is not relative to now
			span, n = relative(word, now)
		}
		if n > 0 && !span.IsZero() {
			found = append(found, Mention{span, all[i].start, all[i+n-1].end})
			i += n - 1
		}
	}
	slices.SortStableFunc(found, func(a, b Mention) int { return a.Start - b.Start })
	copied := 0
	for _, m := range found {
		between := question[min(copied, m.Start):m.Start]
		switch lead := strings.TrimSpace(between); {
		case strings.HasSuffix(" "+lead, " since"):
			if m.anyYear {
				m.Span = m.latestBefore(now)
			}
			m.To, between = now.Add(day), strings.TrimSuffix(lead, "since")
		case len(spans) > 0 && (lead == "to" || lead == "until" || lead == "and" && strings.Contains(rest, "between")):
			last := spans[len(spans)-1]
			if last.anyYear {
				last = last.latestBefore(m.To)
			}
			if last.From.Before(m.From) {
				m.From = last.From
			}
		}
		spans, rest, copied = append(spans, m.Span), rest+between+" ", max(copied, m.End)
	}
	return spans, rest + question[copied:]
}

// latestBefore places a date without a year in the last year in which it starts before t.
func (s Span) latestBefore(t time.Time) Span {
	years := t.Year() - s.From.Year()
	if s.From.AddDate(years, 0, 0).After(t) {
		years--
	}
	return Span{From: s.From.AddDate(years, 0, 0), To: s.To.AddDate(years, 0, 0)}
}

type token struct {
	text       string
	start, end int
}

func tokens(s string) (all []token) {
	at := 0
	for field := range strings.FieldsSeq(s) {
		text := strings.TrimSuffix(strings.Trim(field, `,.?!;:"'()`), "'s")
		at += strings.Index(s[at:], field)
		all = append(all, token{text, at, at + len(field)})
		at += len(field)
	}
	return all
}

// partial reads a date that lacks its year or its month, and returns how many
// words it has. word(0) is the first of them.
func partial(word func(int) string) (span Span, n int) {
	const leapYear = 2000
	afterPreposition := slices.Contains([]string{"in", "during", "since", "of", "from", "between", "early", "late", "mid"}, word(-1))
	switch year, _ := strconv.Atoi(word(0)); {
	case afterPreposition && year >= 1900 && year < 2100:
		return Span{From: monthSpan(year, 1).From, To: monthSpan(year, 12).To}, 1
	case ordinal(word(0)) > 0 && monthOf(word(1)) > 0:
		span, n = dayOf(leapYear, monthOf(word(1)), ordinal(word(0))), 2
	case ordinal(word(0)) > 0 && word(1) == "of" && monthOf(word(2)) > 0:
		span, n = dayOf(leapYear, monthOf(word(2)), ordinal(word(0))), 3
	case monthOf(word(0)) > 0 && ordinal(word(1)) > 0:
		span, n = dayOf(leapYear, monthOf(word(0)), ordinal(word(1))), 2
	case monthOf(word(0)) > 0 && afterPreposition && word(-1) != "from" && (len(word(0)) > 3 || word(0) == "may"): // Jan is a person too
		span, n = monthSpan(leapYear, monthOf(word(0))), 1
	}
	span.anyYear = true
	return span, n
}

// relative is like partial, for a time that is relative to now.
func relative(word func(int) string, now time.Time) (span Span, n int) {
	count, err := strconv.Atoi(word(0))
	if err != nil {
		count = 1 + slices.Index([]string{"one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"}, word(0))
	}
	if word(0) == "a" {
		count = 1
	}
	switch {
	case word(0) == "today" || word(0) == "tonight":
		return ago(now, 0, "day"), 1
	case word(0) == "yesterday":
		return ago(now, 1, "day"), 1
	case word(0) == "this":
		return ago(now, 0, word(1)), 2
	case word(0) == "last" && !ago(now, 1, word(1)).IsZero():
		return ago(now, 1, word(1)), 2
	case count > 0 && word(2) == "ago":
		return ago(now, count, word(1)), 3
	case count > 0 && (word(-1) == "last" || word(-1) == "past") && !ago(now, count, word(1)).IsZero():
		return Span{From: ago(now, count, word(1)).From, To: ago(now, 0, "day").To}, 2
	}
	return Span{}, 0
}

// ago returns the day, week, month, year or named weekday that is n before that of now.
func ago(now time.Time, n int, unit string) Span {
	year, month, dayOfMonth := now.Date()
	today := time.Date(year, month, dayOfMonth, 0, 0, 0, 0, now.Location())
	back := func(start time.Time, years, months, days int) Span {
		return Span{From: start.AddDate(-n*years, -n*months, -n*days), To: start.AddDate((1-n)*years, (1-n)*months, (1-n)*days)}
	}
	switch unit = strings.TrimSuffix(unit, "s"); unit {
	case "day", "morning", "afternoon", "evening", "night":
		return back(today, 0, 0, 1)
	case "week":
		return back(mondayOf(today), 0, 0, 7)
	case "month":
		return back(today.AddDate(0, 0, 1-dayOfMonth), 0, 1, 0)
	case "year":
		return back(today.AddDate(0, 0, 1-now.YearDay()), 1, 0, 0)
	}
	for days := n; days < n+7; days++ {
		if from := today.AddDate(0, 0, -days); strings.EqualFold(unit, from.Weekday().String()) {
			return Span{From: from, To: from.AddDate(0, 0, 1)}
		}
	}
	return Span{}
}

// IsTimeWord reports whether an English word tells when something happened.
func IsTimeWord(word string) bool {
	switch strings.TrimSuffix(word, "s") {
	case "yesterday", "today", "tomorrow", "tonight", "ago", "last", "next", "recently", "since", "week", "weekend", "month", "year",
		"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday":
		return true
	}
	return word == "days" || len(word) > 3 && monthOf(word) > 0
}
