package gateway

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/spec"
)

// watchUnfilled reports each placeholder that a request takes to its secret's own host, where the
// server would only say that the key is wrong. It skips the secrets that were used in the request:
// an agent's conversation may well quote the placeholder of the key that it is sent with.
func (r *relay) watchUnfilled(request *http.Request, filled []spec.Secret, used []string) {
	for _, s := range r.access.Load().Secrets {
		if !s.IsForName(r.target.Name) || slices.Contains(used, s.Name) {
			continue
		}
		placeholder := Placeholder(s.Name)
		report := func(why, cure string) { r.reportUnfilled(s.Name, why, cure) }
		inHeader := (&exchange{secrets: []spec.Secret{{Name: s.Name}}}).fill(request.Header.Clone()) != nil
		inQuery := strings.Contains(request.URL.RawQuery, placeholder)
		mayFill := slices.ContainsFunc(filled, func(other spec.Secret) bool { return other.Name == s.Name })
		switch {
		case !mayFill && (inHeader || inQuery):
			report("the secret goes only to its own port, and only over HTTPS", "")
		case inQuery:
			report("the secret is not allowed in a query string", "sandbox secret set "+s.Name+" --in-query")
		case strings.Contains(request.URL.Path, placeholder):
			report("a secret never goes into a path", "")
		case request.Body != nil:
			request.Body = &searchedBody{ReadCloser: request.Body, text: []byte(placeholder), found: func() { report("a secret never goes into a body", "") }}
		}
	}
}

func (f *flow) reportUnfilled(name, why, cure string) {
	f.state.Lock()
	if !slices.Contains(f.unfilled, name) {
		f.unfilled = append(f.unfilled, name)
	}
	f.state.Unlock()
	e := f.entry()
	e.Unfilled, e.Reason, e.Cure = []string{name}, fmt.Sprintf("the placeholder of %s went out unfilled: %s", name, why), cure
	f.remember(e)
}

// searchedBody calls found once if text passes through it.
type searchedBody struct {
	io.ReadCloser
	text  []byte
	found func()
	tail  []byte // the end of what has passed, shorter than text
}

func (b *searchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.found == nil {
		return n, err
	}
	b.tail = append(b.tail, p[:n]...)
	if bytes.Contains(b.tail, b.text) {
		b.found()
		b.found = nil
	}
	b.tail = slices.Delete(b.tail, 0, max(0, len(b.tail)-len(b.text)+1))
	return n, err
}
