package notes

import (
	_ "embed" // for the README
	"strings"
)

// ReadmePath is the note that teaches an agent the rules.
const ReadmePath = "README.md"

// Readme is what a new vault has at ReadmePath.
//
//go:embed vault-readme.md
var Readme string

// MaxText is the most that one event, or one note from an agent outside a sandbox, may hold.
const MaxText = 1 << 20

// Folders returns the layout of a vault.
func Folders() []string {
	return []string{
		"entities/people", "entities/projects",
		"comms/chat", "comms/email", "comms/meetings",
		"timeline/raw", "timeline/hourly", "timeline/daily", "timeline/weekly", "timeline/monthly",
		"workstreams/active", "workstreams/completed", "workstreams/someday",
		"knowledge/facts", "knowledge/procedures", "knowledge/preferences", "knowledge/decisions",
	}
}

// AgentFolder holds the notes that a harness keeps by itself, in a folder for each.
const AgentFolder = "agent-memory"

// isHarnessNote reports whether the note at p follows a harness's rules, not the vault's.
func isHarnessNote(p string) bool { return strings.HasPrefix(p, AgentFolder+"/") }

// InTimeline reports whether the file at p is a log that only grows.
func InTimeline(p string) bool { return strings.HasPrefix(p, "timeline/") }
