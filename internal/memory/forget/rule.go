// Package forget erases a note or a text from a git history.
//
// A [Rule] matches the content to erase without containing it. The rule is committed
// as a file, its record, so it reaches every clone, and it applies to every commit
// whose tree lacks that record. A clone that does not have the record yet is stale.
// The rewrite depends only on the rule and the commit's history, so every clone
// computes the same IDs, and a stale clone's own commits merge as usual.
package forget

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
)

// Dir holds the records. No guest can change a folder whose name starts with a dot.
const Dir = ".forgotten"

const (
	ruleVersion = 1
	idLength    = 26 // of rand.Text
)

// Rule is one thing to forget. Its strings are digests, salted with its ID.
type Rule struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Texts are erased from every line, file name and commit message.
	Texts []textDigest `json:"texts,omitempty"`
	// Name is what the user called a note, and Path is where that note was last.
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
	// Arrivals holds each path that the note has had, with the time of the commit that
	// put it there.
	Arrivals []string `json:"arrivals,omitempty"`
	// Origins distinguishes those commits from another clone's commits of the same second.
	Origins []string `json:"origins,omitempty"`
	// Spared holds the arrivals of other notes that Arrivals would also match.
	Spared []string `json:"spared,omitempty"`
	// Entries holds the lines of a timeline note, which rollups copy to other notes,
	// and the heading that a rollup gives it.
	Entries []string `json:"entries,omitempty"`
	// SectionLines is the most lines that the note can fill under that heading.
	SectionLines int `json:"section_lines,omitempty"`
	// Uncommitted says that the note arrived at Path after the last commit. That is true only
	// in the vault that made the rule, until it has erased the note, so records omit it.
	Uncommitted bool `json:"uncommitted,omitempty"`
}

func newRule() Rule { return Rule{Version: ruleVersion, ID: strings.ToLower(rand.Text())} }

func (r Rule) digest(kind, text string) string {
	mac := hmac.New(sha256.New, []byte(r.ID))
	_, _ = mac.Write([]byte(kind + "\x00" + text))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Names reports whether r was made for the note that the user calls name.
func (r Rule) Names(name string) bool { return r.Name == r.digest("name", fold(name)) }

// File returns the path of r's record.
func (r Rule) File() string { return Dir + "/" + r.ID + ".json" }

// Record returns the content of that file.
func (r Rule) Record() ([]byte, error) {
	r.Uncommitted = false
	data, err := json.MarshalIndent(r, "", "  ")
	return append(data, '\n'), err
}

// parseRecord returns false for a file that is not a valid record.
func parseRecord(file string, data []byte) (r Rule, ok bool, err error) {
	malformed := json.Unmarshal(data, &r) != nil
	if err := durable.CheckVersion(file, r.Version, ruleVersion); err != nil {
		return r, false, err
	}
	r.Uncommitted = false
	isID := len(r.ID) == idLength && strings.Trim(r.ID, "abcdefghijklmnopqrstuvwxyz234567") == ""
	isEmpty := func(n textDigest) bool { return n.Bytes <= 0 }
	return r, !malformed && r.Version == ruleVersion && isID && r.File() == file && !slices.ContainsFunc(r.Texts, isEmpty), nil
}

// Rules is a list of rules, sorted by ID.
type Rules []Rule

// Recorded returns the rules whose records a commit has.
func Recorded(objects git.Objects, commit git.ID) (Rules, error) {
	c, err := objects.Commit(commit)
	if err != nil {
		return nil, err
	}
	files, err := objects.FilesIn(c.Tree, Dir)
	if err != nil {
		return nil, err
	}
	var rules Rules
	for _, f := range files {
		if !f.New.IsFile() {
			continue
		}
		data, err := objects.Blob(f.New.ID)
		if err != nil {
			return nil, err
		}
		if r, ok, err := parseRecord(f.Path, data); err != nil {
			return nil, fmt.Errorf("commit %s: %w", git.Short(commit), err)
		} else if ok {
			rules = append(rules, r)
		}
	}
	return rules, nil
}

// IDs returns the ID of each rule.
func (rules Rules) IDs() (ids []string) {
	for _, r := range rules {
		ids = append(ids, r.ID)
	}
	return ids
}

// With returns the union of rules and more.
func (rules Rules) With(more Rules) Rules {
	all := slices.Concat(rules, more.Without(rules))
	slices.SortFunc(all, func(a, b Rule) int { return strings.Compare(a.ID, b.ID) })
	return all
}

// Without returns the rules that are not among others.
func (rules Rules) Without(others Rules) Rules {
	ids := others.IDs()
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return slices.Contains(ids, r.ID) })
}

// Unapplied returns the rules whose record is missing from some commit that tip has and base lacks.
func (rules Rules) Unapplied(objects git.Objects, tip, base git.ID) (unapplied Rules, err error) {
	if len(rules) == 0 {
		return nil, nil
	}
	history, err := objects.Compare(tip, base)
	if err != nil {
		return nil, err
	}
	for _, r := range rules {
		for _, c := range history.Ahead {
			if hasRecord, err := r.isRecordedIn(objects, c.Tree); err != nil {
				return nil, err
			} else if !hasRecord {
				unapplied = append(unapplied, r)
				break
			}
		}
	}
	return unapplied, nil
}

func (r Rule) isRecordedIn(objects git.Objects, tree git.ID) (bool, error) {
	files, err := objects.FilesIn(tree, Dir)
	return slices.ContainsFunc(files, func(f git.Change) bool { return f.Path == r.File() }), err
}
