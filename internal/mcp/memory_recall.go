package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/ui"
)

const (
	defaultBudget, maxBudget = 4000, 7000 // tokens, of which the most fit in maxText
	defaultHits, maxHits     = 20, 100
)

func (s *server) offerRecall() {
	offer(s, tool{name: "memory_context", title: "Recall what matters", effect: reads, about: `Return what to read before a task from your memory, a vault of Markdown notes that outlives the sandbox: its rules, the user's preferences, active work and the latest events. The last line says what did not fit.`}, withVault(s, memoryContext))
	offer(s, tool{name: "memory_search", title: "Search the memory", effect: reads, about: `Find the notes that have all of some words, best first, as path:line: text. Case and accents do not matter, and a word may be part of a longer one. Search before you write a new note.`}, withVault(s, memorySearch))
}

type contextInput struct {
	Budget int `json:"budget,omitempty" jsonschema:"The most tokens to return, from 100 to 7000. Default: 4000."`
}

func memoryContext(ctx context.Context, v *memory.Vault, in contextInput) (reply, error) {
	budget := cmp.Or(in.Budget, defaultBudget)
	if budget < notes.MinBudget || budget > maxBudget {
		return reply{}, fmt.Errorf("budget is from %d to %d", notes.MinBudget, maxBudget)
	}
	index, err := v.Masked(ctx).Load()
	if err != nil {
		return reply{}, err
	}
	return reply{text: cmp.Or(plain([]byte(index.Context(budget).Text)), "The memory is empty.")}, nil
}

type searchInput struct {
	Query string `json:"query" jsonschema:"Words, with spaces between them."`
	Limit int    `json:"limit,omitempty" jsonschema:"The most notes to list, up to 100. Default: 20."`
}

func memorySearch(ctx context.Context, v *memory.Vault, in searchInput) (reply, error) {
	switch {
	case strings.TrimSpace(in.Query) == "" || len(in.Query) > maxLine:
		return reply{}, fmt.Errorf("a query is some words, of at most %d bytes", maxLine)
	case in.Limit < 0 || in.Limit > maxHits:
		return reply{}, fmt.Errorf("limit is from 1 to %d", maxHits)
	}
	hits, total, err := v.Masked(ctx).Search(in.Query, cmp.Or(in.Limit, defaultHits))
	if err != nil {
		return reply{}, err
	}
	if total == 0 {
		return say("No note has all of those words."), nil
	}
	var lines []string
	for _, hit := range hits {
		lines = append(lines, cite(hit.Place))
	}
	page, shown := number(lines, 1, false)
	if shown < total {
		page += fmt.Sprintf("[the best %d of %d notes]", shown, total)
	}
	return reply{text: page}, nil
}

func cite(p notes.Place) string { return ui.Clean(fmt.Sprintf("%s:%d: %s", p.Path, p.Line, p.Text)) }
