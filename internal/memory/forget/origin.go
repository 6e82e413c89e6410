package forget

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/argon2"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/text"
)

// maskPrefix starts the label that replaces a secret in a guest's commit.
const maskPrefix = "[secret "

// origins returns the entries of Rule.Origins for the note that s creates at path.
func (r Rule) origins(s step, path string) ([]string, error) {
	data, err := s.content(path)
	origins := []string{r.authorDigest(s, path, s.Author.Email)}
	if s.isMarked() { // the guest's original of this commit may have had any unmarked author
		origins = append(origins, r.authorDigest(s, path, ""))
	}
	// Record the content only if every other copy of the commit started with the same.
	if isMasked := s.isMarked() && strings.Contains(text.Read(data), maskPrefix); s.isAsWritten() && !isMasked {
		origins = append(origins, r.timesDigest(s, path), r.contentDigest(data))
	}
	return origins, err
}

// isOrigin reports whether s creates r's note at path, and not another note in the same second.
func (r Rule) isOrigin(s step, path string) (bool, error) {
	if s.isWork && r.Uncommitted && r.isLastPath(path) {
		return true, nil
	}
	has := func(digest string) bool { return slices.Contains(r.Origins, digest) }
	if !r.claims(s, path) || !has(r.authorDigest(s, path, s.Author.Email)) && (s.isMarked() || !has(r.authorDigest(s, path, ""))) {
		return false, nil
	}
	// The content proves nothing if masking, another rule or an amend may have changed it.
	if !s.isAsWritten() || !has(r.timesDigest(s, path)) {
		return true, nil
	}
	data, err := s.content(path)
	return has(r.contentDigest(data)), err
}

func (r Rule) authorDigest(s step, path, email string) string {
	return r.digest("author", fmt.Sprint(s.Author.When.Unix(), " ", path, " ", email))
}

func (r Rule) timesDigest(s step, path string) string {
	return r.digest("times", fmt.Sprint(s.Author.When.Unix(), " ", s.Committer.When.Unix(), " ", path))
}

// contentDigest is slow on purpose, since a reader of the record can use it to test a
// guess at a whole note. A rewrite needs it only for commits that match in all else.
func (r Rule) contentDigest(data []byte) string {
	const passes, memoryKiB = 2, 19 << 10
	return r.digest("content", string(argon2.IDKey(data, []byte(r.ID), passes, memoryKiB, 1, 32)))
}

// content returns the file that s writes at path, or nil.
func (s step) content(path string) ([]byte, error) {
	if c, _ := s.diffs[0].at(path); c.New.IsFile() {
		return s.objects.Blob(c.New.ID)
	}
	return nil, nil
}

// isMarked reports whether s is by a sandbox.
func (s step) isMarked() bool { return strings.HasSuffix(s.Author.Email, git.MarkDomain) }

// isAsWritten reports whether no rule can have changed a file that s creates.
func (s step) isAsWritten() bool {
	return len(s.Parents) <= 1 && !strings.HasPrefix(s.Message, ErasedMessage)
}
