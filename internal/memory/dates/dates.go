// Package dates parses the dates that people write in notes and in questions. Its
// input must be in lower case. A date without a time zone is in UTC.
package dates

import (
	"bytes"
	"iter"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// Nearness falls by a factor of e every decayTime, and is zero beyond maxGap.
	decayTime, maxGap = 7 * day, 35 * day
)

var centuries = []string{"20", "19"}

// Span is a half-open interval of time. The zero Span is no date.
type Span struct {
	From, To time.Time
	anyYear  bool
}

// IsZero reports whether s is no date.
func (s Span) IsZero() bool { return s.To.IsZero() }

// Nearness returns 1 if other lies in s, and less the further away it is. A note
// written a few days before or after an event often mentions the event.
func (s Span) Nearness(other Span) float64 {
	if other.IsZero() {
		return 0
	}
	if s.anyYear {
		years := other.From.Year() - s.From.Year()
		s.From, s.To = s.From.AddDate(years, 0, 0), s.To.AddDate(years, 0, 0)
	}
	const beside = 0.8
	length := other.To.Sub(other.From)
	switch middle, gap := other.From.Add(length/2), max(s.From.Sub(other.To), other.From.Sub(s.To)); {
	case gap > maxGap:
		return 0
	case length > s.To.Sub(s.From)+day: // a month, where a day was asked for
		return beside / 2 * math.Exp(-float64(max(gap, 0))/float64(decayTime))
	case !middle.Before(s.From) && middle.Before(s.To):
		return 1
	default:
		return beside * math.Exp(-float64(max(gap, 0))/float64(decayTime))
	}
}

// Mention is a date in a text.
type Mention struct {
	Span
	Start, End int // in bytes
}

// Append appends the dates in s that have a year and at least a month or week:
// 2026-03-04T05:06:07Z and its shorter forms, 2026-W10, 2026/3/4, 2026年3月4日,
// 4.3.2026, 4 March 2026 and Mar 4th, 2026. It gives 4/3/2026 both its readings.
func Append(found []Mention, s []byte) []Mention {
	first := len(found)
	for c := range years(s, centuries) {
		found = appendAround(found, c)
	}
	slices.SortStableFunc(found[first:], func(a, b Mention) int { return a.Start - b.Start })
	return found
}

// years yields the places in s that could be a year and begin with one of starts.
func years(s []byte, starts []string) iter.Seq[cursor] {
	return func(yield func(cursor) bool) {
		for _, start := range starts {
			for at := 0; ; at += len(start) {
				next := bytes.Index(s[at:], []byte(start))
				if next < 0 {
					break
				}
				at += next
				if at+4 <= len(s) && isDigit(s[at+2]) && isDigit(s[at+3]) && (at == 0 || !isDigit(s[at-1])) && !yield(cursor{s, at}) {
					return
				}
			}
		}
	}
}

// First returns the first date in s.
func First(s []byte) (Mention, bool) {
	var room [2]Mention
	if found := Append(room[:0], s); len(found) > 0 {
		return found[0], true
	}
	return Mention{}, false
}

// appendAround reads the date whose year is at c.
func appendAround(found []Mention, c cursor) []Mention {
	year, ok := c.number(4, 4)
	if !ok {
		return found
	}
	start, after := c.at-4, c
	if span := after.yearFirst(year); !span.IsZero() {
		return append(found, Mention{span, start, after.at})
	}
	before := cursor{c.s, start}
	last, separator := before.previous()
	if last == "" {
		return found
	}
	lastAt := before.at
	first, firstSeparator := before.previous()
	add := func(month, dayOfMonth, from int) bool {
		span := dayOf(year, month, dayOfMonth)
		if !span.IsZero() {
			found = append(found, Mention{span, from, c.at})
		}
		return !span.IsZero()
	}
	switch month := monthOf(last); {
	case month > 0:
		if first == "of" {
			first, _ = before.previous()
		}
		if !add(month, ordinal(first), before.at) {
			found = append(found, Mention{monthSpan(year, month), lastAt, c.at})
		}
	case monthOf(first) > 0:
		add(monthOf(first), ordinal(last), before.at)
	case separator == firstSeparator && (separator == "." || separator == "/" || separator == "-"):
		if !add(ordinal(last), ordinal(first), before.at) || separator != "." && ordinal(first) != ordinal(last) {
			add(ordinal(first), ordinal(last), before.at)
		}
	}
	return found
}

// yearFirst reads what follows a year.
func (c *cursor) yearFirst(year int) Span {
	if c.take("-w") {
		week, _ := c.number(2, 2)
		if week < 1 || week > 53 {
			return Span{}
		}
		from := mondayOf(time.Date(year, time.January, 4, 0, 0, 0, 0, time.UTC)).AddDate(0, 0, 7*(week-1))
		return Span{From: from, To: from.Add(7 * day)}
	}
	for _, separators := range [][2]string{{"-", "-"}, {"/", "/"}, {".", "."}, {"年", "月"}} {
		if !c.take(separators[0]) {
			continue
		}
		month, _ := c.number(1, 2)
		if month < 1 || month > 12 {
			return Span{}
		}
		rest := *c
		hasSeparator := rest.take(separators[1])
		if dayOfMonth, ok := rest.number(1, 2); hasSeparator && ok {
			*c = rest
			c.take("日")
			return c.clock(dayOf(year, month, dayOfMonth))
		}
		if separators[0] == "." { // a version or an amount
			return Span{}
		}
		c.take("月")
		return monthSpan(year, month)
	}
	return Span{}
}

// clock narrows a day to the time that follows it, if one does.
func (c *cursor) clock(date Span) Span {
	rest := *c
	spaced := rest.take(" ")
	if date.IsZero() || !spaced && !rest.take("t") {
		return date
	}
	from, unit, parts := date.From, day, 0
	for _, next := range []time.Duration{time.Hour, time.Minute, time.Second} {
		ahead := rest
		if parts > 0 && !ahead.take(":") {
			break
		}
		n, ok := ahead.number(2, 2)
		if !ok || time.Duration(n)*next >= unit {
			break
		}
		rest, from, unit, parts = ahead, from.Add(time.Duration(n)*next), next, parts+1
	}
	if parts == 0 || spaced && parts == 1 {
		return date
	}
	if zone := rest; !rest.take("z") && parts == 3 && (zone.take("+") || zone.take("-")) && zone.at+5 <= len(zone.s) {
		if t, err := time.Parse("-07:00", string(zone.s[rest.at:zone.at+5])); err == nil {
			_, offset := t.Zone()
			from, rest.at = from.Add(-time.Duration(offset)*time.Second), zone.at+5
		}
	}
	*c = rest
	return Span{From: from, To: from.Add(unit)}
}

// dayOf returns no date for a day that the calendar lacks.
func dayOf(year, month, dayOfMonth int) Span {
	from := time.Date(year, time.Month(month), dayOfMonth, 0, 0, 0, 0, time.UTC)
	if _, m, d := from.Date(); int(m) != month || d != dayOfMonth {
		return Span{}
	}
	return Span{From: from, To: from.Add(day)}
}

func monthSpan(year, month int) Span {
	from := time.Date(year, time.Month(month), 1, 0, 0, 0, 0, time.UTC)
	return Span{From: from, To: from.AddDate(0, 1, 0)}
}

func mondayOf(t time.Time) time.Time { return t.AddDate(0, 0, -(int(t.Weekday())+6)%7) }

// monthOf returns the number of the month that word names in English, or 0.
func monthOf(word string) int {
	const starts = "jan feb mar apr may jun jul aug sep oct nov dec "
	if len(word) < 3 {
		return 0
	}
	at := strings.Index(starts, word[:3])
	if month := time.Month(at/4 + 1); at%4 == 0 && (len(word) == 3 || word == "sept" || strings.EqualFold(word, month.String())) {
		return int(month)
	}
	return 0
}

// ordinal reads "4" or "4th", and returns 0 for anything else.
func ordinal(word string) int {
	c := cursor{s: []byte(word)}
	n, _ := c.number(1, 2)
	if !slices.Contains([]string{"", "st", "nd", "rd", "th"}, word[c.at:]) {
		return 0
	}
	return n
}
