// Package objstore stores opaque objects under a prefix in S3 or in a directory,
// with conditional writes.
package objstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
)

// Store holds objects under slash-separated keys. A read sees every write that
// has returned, and never part of one. It is safe for concurrent use.
type Store interface {
	// Open streams an object, or fails with ErrNotFound.
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// Read returns a small object and its version, or fails with ErrNotFound.
	Read(ctx context.Context, key string) ([]byte, Version, error)
	// Put durably stores body if the object is at version was, and otherwise fails with ErrChanged.
	// Unless IsRejected says otherwise, the write may have happened, or may yet happen, after any
	// error. That includes ErrChanged, since a retry can conflict with its own first attempt.
	Put(ctx context.Context, key string, body io.ReadSeeker, was Version) error
	// List returns the objects at any depth below dir, which ends in "/" or is "". It
	// may include an unfinished Put, under a key that starts with that Put's key.
	List(ctx context.Context, dir string) ([]Object, error)
	// Delete removes an object. It is no error if there is none.
	Delete(ctx context.Context, key string) error
	// Traits returns what is known of the server so far.
	Traits() Traits
}

// Traits is what requests have revealed about a server. A caller that passes them to
// the next Open saves the requests that discover them.
type Traits struct {
	// Server identifies the endpoint, which the store's location does not.
	Server string `json:"server"`
	// Region is the bucket's, if that is not the configured one.
	Region string `json:"region,omitempty"`
	// ETag is the form that If-Match takes: "quoted", "bare", or "" if not yet known.
	ETag string `json:"etag,omitempty"`
	// SSE is the encryption that the bucket requires on a write.
	SSE SSE `json:"sse,omitzero"`
	// Versioned says that the bucket keeps objects that were replaced or deleted.
	Versioned bool `json:"versioned,omitempty"`
}

// SSE is the headers that ask S3 for server-side encryption. The zero SSE sends none.
type SSE struct {
	Method string `json:"method"`
	KMSKey string `json:"kms_key,omitempty"`
}

// The methods of SSE.
const (
	SSES3      = "AES256"
	SSEKMS     = "aws:kms"
	SSEKMSDual = "aws:kms:dsse"
)

// Version identifies an object's content, as an ETag does.
type Version string

// Conditions for Put, besides the versions that Read returns.
const (
	Absent Version = ""
	Any    Version = "*"
)

// Object is one line of a listing.
type Object struct {
	Key  string
	Size int64
	Age  time.Duration // by the store's clock
}

// Errors that callers act on.
var (
	ErrNotFound    = errors.New("no such object")
	ErrChanged     = errors.New("the object has changed")
	ErrUnreachable = errors.New("cannot reach") // as when offline: the same call may work later
)

// rejected wraps the error of a Put that has not taken effect and never will.
type rejected struct{ error }

func (r rejected) Unwrap() error { return r.error }

// IsRejected reports whether the Put that failed with err is certain to have no effect.
func IsRejected(err error) bool {
	_, is := errors.AsType[rejected](err)
	return is
}

const maxRead = 1 << 20

func readSmall(r io.Reader, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxRead+1))
	if len(data) > maxRead {
		return nil, hint.With(fmt.Errorf("%s is too large to be part of a memory remote", name), "check the URL")
	}
	return data, err
}

// Options are settings for S3.
type Options struct {
	Profile  string `json:"profile,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
}

// WithoutOverridden drops each option whose variable is set, so that the AWS SDK uses the variable.
func (o Options) WithoutOverridden(getenv func(string) string) Options {
	if getenv("AWS_PROFILE") != "" {
		o.Profile = ""
	}
	if getenv("AWS_ENDPOINT_URL") != "" || getenv("AWS_ENDPOINT_URL_S3") != "" {
		o.Endpoint = ""
	}
	return o
}

// Config holds the settings of Open. The zero value works.
type Config struct {
	Options
	// Known is the Traits of an earlier Store. It is ignored if the endpoint has changed.
	Known Traits
	// SSE, if set, is sent with every write. Otherwise the Store finds what the bucket requires.
	SSE SSE
	// Retrying, if set, is told why a request is about to be repeated.
	Retrying func(cause error)
}

// IsURL reports whether location is something other than a path.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// Normalize returns the canonical form of a location: s3://[profile@]bucket/prefix
// or an absolute path, which abs makes.
func Normalize(location string, abs func(string) string) (string, error) {
	scheme, rest, _ := strings.Cut(location, ":")
	parts := strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
	switch scheme = strings.ToLower(scheme); {
	case scheme == "s3" && strings.HasPrefix(rest, "//") && len(parts) > 0 && rest[2] != '/':
		if strings.Contains(parts[0], ":") {
			return "", hint.With(errors.New("an S3 URL takes no key or port"), "write s3://bucket/prefix, with keys in the AWS configuration and the server in AWS_ENDPOINT_URL")
		}
		if !slices.Contains(parts, "..") && !slices.Contains(parts, ".") {
			return "s3://" + strings.Join(parts, "/"), nil
		}
	case scheme == "file":
		if u, err := url.Parse(location); err == nil && u.Host == "" && filepath.IsAbs(u.Path) {
			return filepath.Clean(u.Path), nil
		}
	case location != "" && (!strings.Contains(location, ":") || strings.Contains(scheme, "/")):
		if path := abs(location); filepath.IsAbs(path) { // the working directory may be gone
			return path, nil
		}
	}
	return "", hint.With(fmt.Errorf("%q is not a remote", location), "use s3://bucket/prefix or a directory; name another S3 server in AWS_ENDPOINT_URL")
}

// Open returns the store at a normalized location, without contacting it.
func Open(ctx context.Context, location string, settings Config) (Store, error) {
	if IsURL(location) {
		return openS3(ctx, location, settings)
	}
	return directory(location), nil
}
