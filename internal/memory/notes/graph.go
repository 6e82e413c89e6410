package notes

import (
	"crypto/sha256"
	_ "embed" // for the page
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
)

var (
	//go:embed graph.html
	graphPage string
	//go:embed graph.js
	graphScript string
)

type graphNote struct {
	ID      string   `json:"id"`
	Path    string   `json:"path"`
	Aliases []string `json:"aliases,omitempty"`
	Text    string   `json:"text"`
	Links   []int    `json:"links,omitempty"`
}

// Graph returns an HTML page of the notes and their links that needs no other file.
func (x *Index) Graph() ([]byte, error) {
	nodes, place := make([]graphNote, len(x.Notes)), map[string]int{}
	for i, n := range x.Notes {
		nodes[i], place[n.Path] = graphNote{ID: n.ID, Path: n.Path, Aliases: n.Aliases, Text: strings.TrimSpace(n.Body())}, i
	}
	for n, l := range x.links() {
		from := &nodes[place[n.Path]]
		for _, p := range l.targets {
			if to, ok := place[p]; ok && p != n.Path && !slices.Contains(from.Links, to) {
				from.Links = append(from.Links, to)
			}
		}
	}
	// Marshal escapes "<", so no note can close the script element. The page's content
	// security policy also allows only the script with this hash.
	data, err := json.Marshal(nodes)
	sum := sha256.Sum256([]byte(graphScript))
	fill := strings.NewReplacer("{{notes}}", string(data), "{{script}}", graphScript, "{{hash}}", base64.StdEncoding.EncodeToString(sum[:]))
	return []byte(fill.Replace(graphPage)), err
}
