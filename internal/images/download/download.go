// Package download fetches files over HTTP, with retries, and resumes and
// verifies those whose hash is known.
package download

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
)

const attempts = 4

// File is something to download.
type File struct {
	URL    string
	SHA256 string
	// Size is exact where it is known, and else an upper bound.
	Size int64
}

// Client keeps what it downloads in Dir, named by hash.
type Client struct {
	Dir string
	// Backoff is the pause before the first retry, which then doubles.
	Backoff time.Duration
	// Transport carries the requests, and so chooses their proxy. It is nil for Go's default.
	Transport http.RoundTripper
}

// ErrWrongHash reports a download that is not what was asked for.
var ErrWrongHash = errors.New("its SHA-256 is wrong")

// Refusal is the status of a reply that no retry would change, such as "404 Not Found".
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Fetch returns the path of a verified copy of f. It reports progress to advance in bytes, with a
// negative count if it has to start over.
func (c Client) Fetch(ctx context.Context, f File, advance func(int64)) (string, error) {
	if sum, err := hex.DecodeString(f.SHA256); err != nil || len(sum) != sha256.Size {
		return "", fmt.Errorf("%s has no valid SHA-256", Redact(f.URL))
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return "", err
	}
	whole := filepath.Join(c.Dir, f.SHA256)
	lock, err := flock.Wait(ctx, whole+".lock", flock.Exclusive, nil)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	defer os.Remove(lock.Name())
	if sum, err := Hash(whole); err == nil && sum == f.SHA256 {
		advance(f.Size)
		return whole, nil
	}

	file, err := os.OpenFile(whole+".part", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer file.Close()
	p := &partial{file: file, advance: advance}
	if p.size, err = file.Seek(0, io.SeekEnd); err != nil {
		return "", err
	}
	advance(p.size)
	if err := c.retry(ctx, f.URL, func() error { return p.complete(ctx, c, f) }); err != nil {
		return "", err
	}
	return whole, durable.Rename(file.Name(), whole)
}

// Get returns a small file of unknown hash.
func (c Client) Get(ctx context.Context, address string, limit int64) (data []byte, err error) {
	err = c.retry(ctx, address, func() error {
		return c.request(ctx, address, 0, func(body io.Reader, _ bool) (err error) {
			if data, err = io.ReadAll(io.LimitReader(body, limit+1)); int64(len(data)) > limit {
				return backoff.Permanent(fmt.Errorf("it is larger than %d bytes", limit))
			}
			return err
		})
	})
	return data, err
}

// retry repeats attempt until it succeeds, fails on a local file or returns a backoff.Permanent error.
func (c Client) retry(ctx context.Context, address string, attempt func() error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: c.Backoff, Multiplier: 2, MaxInterval: c.Backoff << attempts}
	_, err := backoff.Retry(ctx, func() (any, error) {
		err := attempt()
		if _, local := errors.AsType[*fs.PathError](err); local {
			return nil, backoff.Permanent(err)
		}
		return nil, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(attempts), backoff.WithMaxElapsedTime(0))
	if _, local := errors.AsType[*fs.PathError](err); local || err == nil || errors.Is(err, context.Cause(ctx)) {
		return err
	}
	err = fmt.Errorf("download %s: %w", Redact(address), err)
	return hint.With(err, "check the network and HTTPS_PROXY, then repeat the command; it carries on where it stopped")
}

// partial is a download in progress.
type partial struct {
	file    *os.File
	size    int64
	advance func(int64)
}

func (p *partial) Write(b []byte) (int, error) {
	n, err := p.file.Write(b)
	p.size += int64(n)
	p.advance(int64(n))
	return n, err
}

func (p *partial) restart() error {
	p.advance(-p.size)
	p.size = 0
	return p.file.Truncate(0)
}

func (p *partial) complete(ctx context.Context, c Client, f File) error {
	resumed := p.size > 0
	err := c.request(ctx, f.URL, p.size, func(body io.Reader, continues bool) error {
		if resumed = continues; !continues {
			if err := p.restart(); err != nil {
				return err
			}
		}
		_, err := io.Copy(p, io.LimitReader(body, f.Size-p.size))
		return err
	})
	if err != nil {
		return err
	}
	if sum, err := Hash(p.file.Name()); err != nil || sum == f.SHA256 {
		return err
	}
	if err := p.restart(); err != nil {
		return err
	}
	if resumed {
		return ErrWrongHash // maybe only the old part was bad
	}
	return backoff.Permanent(ErrWrongHash)
}

// request requests address from offset on. It tells read whether the body continues from offset or
// starts over.
func (c Client) request(ctx context.Context, address string, offset int64, read func(body io.Reader, continues bool) error) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return backoff.Permanent(errors.New("it is not a URL"))
	}
	req.Header.Set("Accept-Encoding", "identity")
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	client := http.Client{Transport: StallGuard{cmp.Or(c.Transport, http.DefaultTransport)}}
	response, err := client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code == http.StatusRequestedRangeNotSatisfiable:
		return read(http.NoBody, true) // the file is already complete
	case code == http.StatusOK || code == http.StatusPartialContent:
		err := read(response.Body, code == http.StatusPartialContent)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the connection was cut")
		}
		return err
	case code >= http.StatusInternalServerError || code == http.StatusTooManyRequests:
		return errors.New(response.Status)
	default:
		return backoff.Permanent(Refusal(response.Status))
	}
}

// Hash returns the SHA-256 of a file, in hex.
func Hash(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	h := sha256.New()
	_, err = io.Copy(h, f)
	return hex.EncodeToString(h.Sum(nil)), err
}

// Redact returns a URL without its user and password.
func Redact(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "a malformed URL"
	}
	u.User = nil
	return u.String()
}
