package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/ui"
)

const (
	defaultBudget, maxBudget = 4000, 7000 // tokens, of which the most fit in maxText
	defaultHits, maxHits     = 20, 100
)

func (s *server) offerRecall() {
	offer(s, tool{name: "memory_context", title: "Recall what matters", effect: reads, about: `Return what to read before a task from your memory, a vault of Markdown notes that outlives the sandbox: its rules, the user's preferences, active work and the latest events. With a topic, the notes about it get most of the room. The last line names what did not fit.`}, withVault(s, memoryContext))
	offer(s, tool{name: "memory_search", title: "Search the memory", effect: reads, about: `Find the lines of the memory that best answer a question, best first, as path:line: text. Ask in plain words, or give keywords. It knows word forms, dates, ids and aliases, and prefers the newer of two like events. Search before you write a new note.`}, withVault(s, memorySearch))
}

type contextInput struct {
	Topic  string `json:"topic,omitempty" jsonschema:"What the task is about, in a few words."`
	Budget int    `json:"budget,omitempty" jsonschema:"The most tokens to return, from 100 to 7000. Default: 4000."`
}

func memoryContext(ctx context.Context, v *memory.Vault, in contextInput) (reply, error) {
	budget := cmp.Or(in.Budget, defaultBudget)
	if budget < notes.MinBudget || budget > maxBudget {
		return reply{}, fmt.Errorf("budget is from %d to %d", notes.MinBudget, maxBudget)
	}
	if len(in.Topic) > maxLine {
		return reply{}, fmt.Errorf("a topic is some words, of at most %d bytes", maxLine)
	}
	briefing, err := v.Masked(ctx).Context(in.Topic, budget, time.Now())
	if err != nil {
		return reply{}, err
	}
	return reply{text: cmp.Or(plain([]byte(briefing.Text)), "The memory is empty.")}, nil
}

type searchInput struct {
	Query string `json:"query" jsonschema:"A question, or some words."`
	Limit int    `json:"limit,omitempty" jsonschema:"The most lines to list, up to 100. Default: 20."`
}

func memorySearch(ctx context.Context, v *memory.Vault, in searchInput) (reply, error) {
	switch {
	case strings.TrimSpace(in.Query) == "" || len(in.Query) > maxLine:
		return reply{}, fmt.Errorf("a query is some words, of at most %d bytes", maxLine)
	case in.Limit < 0 || in.Limit > maxHits:
		return reply{}, fmt.Errorf("limit is from 1 to %d", maxHits)
	}
	reader, limit := v.Masked(ctx), cmp.Or(in.Limit, defaultHits)
	hits, err := reader.Recall(in.Query, limit, time.Now())
	if err == nil && len(hits) == 0 { // a client has no other way to find a part of a word
		hits, _, err = reader.Search(in.Query, limit)
	}
	if err != nil {
		return reply{}, err
	}
	if len(hits) == 0 {
		return say("No note speaks of that."), nil
	}
	var lines []string
	for _, hit := range hits {
		lines = append(lines, cite(hit.Place))
	}
	page, shown := number(lines, 1, false)
	if shown < len(hits) {
		page += fmt.Sprintf("[the best %d of %d lines]", shown, len(hits))
	}
	return reply{text: page}, nil
}

func cite(p notes.Place) string { return ui.Clean(fmt.Sprintf("%s:%d: %s", p.Path, p.Line, p.Text)) }
