package memory

import (
	"fmt"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/safefs"
)

// masker masks secrets in the commits that Admit takes. Refusing such a commit would
// block every later one, and nobody is there to rewrite history when a sandbox stops.
type masker struct {
	secretSet *secretSet
	batch     *git.Batch
	blobs     map[git.ID]maskedBlob
	found     map[string]bool // as in Admitted.Masked
}

type maskedBlob struct {
	id   git.ID
	hits []hit
}

func (m masker) note(hits []hit, where func(hit) string) {
	for _, h := range hits {
		m.found[h.Name+" in "+where(h)] = true
	}
}

// file adds the edits that mask a new or changed file.
func (m masker) file(c git.Change, edits map[string]git.Entry) error {
	if m.secretSet.IsEmpty() {
		return nil
	}
	blob, err := m.blob(c.New.ID)
	if err != nil {
		return err
	}
	path, inName := m.secretSet.NamedString(c.Path)
	if inName != nil {
		if !safefs.ValidPath(path) { // masking made the path too long
			path = "masked-" + git.Short(blob.id) + ".md"
		}
		edits[c.Path] = git.Entry{}
	}
	if inName != nil || blob.hits != nil {
		edits[path] = git.Entry{Mode: c.New.Mode, ID: blob.id}
	}
	m.note(inName, func(hit) string { return "the name of " + path })
	m.note(blob.hits, func(h hit) string { return fmt.Sprintf("%s:%d", path, h.Line) })
	return nil
}

func (m masker) blob(id git.ID) (maskedBlob, error) {
	if blob, ok := m.blobs[id]; ok {
		return blob, nil
	}
	data, err := m.batch.Blob(id)
	if err != nil {
		return maskedBlob{}, err
	}
	blob := maskedBlob{id: id}
	if data, blob.hits = m.secretSet.Named(data); blob.hits != nil {
		blob.id, err = m.batch.PutBlob(data)
	}
	m.blobs[id] = blob
	return blob, err
}

// commit masks c's message and identities, and reports whether that changed them.
func (m masker) commit(c *git.Commit) (changed bool) {
	for _, text := range []*string{&c.Message, &c.Author.Name, &c.Author.Email, &c.Committer.Name, &c.Committer.Email} {
		var hits []hit
		*text, hits = m.secretSet.NamedString(*text)
		m.note(hits, func(hit) string { return "the message or author of " + git.Short(c.ID) })
		changed = changed || hits != nil
	}
	return changed
}
