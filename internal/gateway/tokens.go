package gateway

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/gateway/mirrors"
)

// fillTokens puts the tokens of the server's mirrors into a request's path, and masks them in the reply.
// It does not mask one that the guest has spelt out, as it does a mere name in an image's own settings.
func (e *exchange) fillTokens(request *http.Request, at mirrors.List) {
	asked := request.URL.EscapedPath()
	for _, token := range at.Tokens() {
		if !slices.Contains(strings.Split(asked, "/"), token) {
			e.masker.Add("", token)
			request.Header.Del("Range") // a range could hold too little of a token to be masked
		}
	}
	if filled := at.FillTokens(asked); filled != asked {
		request.URL.Path, _ = url.PathUnescape(filled) // both of its parts come from EscapedPath
		request.URL.RawPath = filled
	}
}

// maskUnlessZip masks a mirror's reply, unless it is a wheel, a jar or another zip file. The names of
// its members may well repeat a name that was taken for a token, and its checksum must hold.
func (e *exchange) maskUnlessZip(body io.Reader, atEnd func()) io.Reader {
	const magic = "PK\x03\x04"
	return lazyReader(sync.OnceValues(func() (io.Reader, error) {
		buffered := bufio.NewReader(body)
		if head, err := buffered.Peek(len(magic)); string(head) == magic {
			return buffered, nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return e.masker.Reader(buffered, atEnd), nil
	}))
}
