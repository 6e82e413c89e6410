// Package debian reads Debian's archive, verified from the signature of its InRelease down to each
// package's hash, and unpacks packages without running their scripts.
package debian

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"pault.ag/go/debian/control"
	"pault.ag/go/debian/deb"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/download"
)

// The release and architecture that everything comes from.
const (
	Suite         = "trixie"
	SecuritySuite = Suite + "-security"
	Arch          = arch.Host
)

// Keyring holds the Debian Project's public keys for Debian 13, as in its
// package debian-archive-keyring:
//
//	04B5 4C3C DCA7 9751 B16B  C6B5 2256 29DF 75B1 88BD  automatic signing key
//	4158 7F7D B8C7 74BC CF13  1416 762F 67A0 B2C3 9DE4  stable release key
//	5E04 A1E3 223A 19A2 0706  E20F 9904 613D 4CCE 68C6  security archive automatic signing key
//
//go:embed keyring.asc
var Keyring string

const (
	maxRelease = 4 << 20
	indexName  = "main/binary-" + Arch + "/Packages.xz"
)

// Archive reads mirrors, and has the keys that verify them.
type Archive struct {
	Keyring   string // armored
	Downloads download.Client
}

// Release is the signed summary of a suite.
type Release struct {
	// Source has the mirror that answered first, and then those that were not tried.
	Source
	Version string
	// index has a URL relative to the mirror, and isByHash says that it is also kept under its hash.
	index    download.File
	isByHash bool
}

// Mirror returns the mirror that r came from.
func (r Release) Mirror() string { return r.Mirrors[0] }

// untrustedError marks an InRelease that has arrived, but failed a check.
type untrustedError struct{ error }

// try calls get with each of s's mirrors until one works. If none does, it returns the first one's error.
func (s Source) try(get func(at int, mirror string) error) (first error) {
	for at, mirror := range s.Mirrors {
		err := get(at, mirror)
		_, isUntrusted := errors.AsType[untrustedError](err)
		switch {
		case isUntrusted || errors.Is(err, download.ErrWrongHash):
			err = hint.With(err, "the mirror is mid-update or not to be trusted: try later, or choose another with %s", s.variable())
		case hint.Of(err) != "":
			err = hint.With(err, "check the network and HTTPS_PROXY, or choose a mirror with %s; then repeat the command", s.variable())
		default: // it has worked, or no mirror is to blame
			return err
		}
		first = cmp.Or(first, err)
	}
	if len(s.Mirrors) > 1 {
		return fmt.Errorf("%w; the other mirrors failed too", first)
	}
	return first
}

// Release fetches and verifies the InRelease of s.
func (a Archive) Release(ctx context.Context, s Source) (r Release, _ error) {
	err := s.try(func(at int, mirror string) error {
		address := mirror + "/dists/" + s.Suite + "/InRelease"
		signed, err := a.Downloads.Get(ctx, address, maxRelease)
		if err != nil {
			return err
		}
		if r, err = a.parseRelease(signed, s.Suite); err != nil {
			return untrustedError{fmt.Errorf("%s: %w", download.Redact(address), err)}
		}
		r.Source = Source{Suite: s.Suite, Mirrors: s.Mirrors[at:]}
		return nil
	})
	return r, err
}

func (a Archive) parseRelease(signed []byte, suite string) (Release, error) {
	fields, err := a.verify(signed, suite)
	if err != nil {
		return Release{}, err
	}
	for line := range strings.Lines(fields["SHA256"]) {
		if f := strings.Fields(line); len(f) == 3 && f[2] == indexName {
			size, err := strconv.ParseInt(f[1], 10, 64)
			index := download.File{URL: "dists/" + suite + "/" + indexName, SHA256: f[0], Size: size}
			return Release{Version: fields["Version"], index: index, isByHash: fields["Acquire-By-Hash"] == "yes"}, err
		}
	}
	return Release{}, fmt.Errorf("it does not list %s", indexName)
}

func (a Archive) verify(signed []byte, suite string) (map[string]string, error) {
	keys, err := openpgp.ReadArmoredKeyRing(strings.NewReader(a.Keyring))
	if err != nil {
		return nil, err
	}
	block, _ := clearsign.Decode(signed)
	if block == nil {
		return nil, errors.New("it is not signed")
	}
	if _, err := block.VerifySignature(keys, nil); err != nil {
		return nil, fmt.Errorf("its signature is not Debian's: %w", err)
	}
	fields, err := parseParagraph(block.Plaintext)
	if err != nil {
		return nil, err
	}
	if fields["Codename"] != suite {
		return nil, fmt.Errorf("it is for %q, not %s", fields["Codename"], suite)
	}
	if until, err := time.Parse(time.RFC1123, fields["Valid-Until"]); err == nil && time.Now().After(until) {
		return nil, fmt.Errorf("it expired on %s", until.Format(time.DateOnly))
	}
	return fields, nil
}

func parseParagraph(text []byte) (map[string]string, error) {
	reader, err := control.NewParagraphReader(bytes.NewReader(text), nil)
	if err != nil {
		return nil, err
	}
	paragraph, err := reader.Next()
	if err != nil {
		return nil, err
	}
	return paragraph.Values, nil
}

// Index fetches the lists of packages of a release and of its updates, verifies them, and merges them.
func (a Archive) Index(ctx context.Context, release Release, updates ...Release) (*Index, error) {
	text, err := a.readIndex(ctx, release)
	if err != nil {
		return nil, err
	}
	x := ParseIndex(text)
	x.source = release.Source
	for _, r := range updates {
		if text, err = a.readIndex(ctx, r); err != nil {
			return nil, err
		}
		x.update(text, r.Source)
	}
	return x, nil
}

func (a Archive) readIndex(ctx context.Context, r Release) ([]byte, error) {
	// Under its own name, a cache may still have the index of the last InRelease. Not every mirror copies by-hash.
	names := []string{r.index.URL}
	if r.isByHash {
		names = []string{path.Join(path.Dir(r.index.URL), "by-hash/SHA256", r.index.SHA256), r.index.URL}
	}
	file, err := a.fetch(ctx, r.Source, r.index, names, func(int64) {})
	if err != nil {
		return nil, err
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	decompressed, err := deb.DecompressorFor(path.Ext(indexName))(f)
	if err != nil {
		return nil, err
	}
	defer decompressed.Close()
	return io.ReadAll(decompressed)
}

// Fetch returns the path of a verified copy of p.
func (a Archive) Fetch(ctx context.Context, p Package, advance func(int64)) (string, error) {
	// Object stores behind mirrors read "+" as a space.
	name := strings.ReplaceAll(p.Filename, "+", "%2b")
	return a.fetch(ctx, p.source, download.File{SHA256: p.SHA256, Size: p.Size}, []string{name}, advance)
}

// fetch downloads f from the first of s's mirrors that has it under one of names.
func (a Archive) fetch(ctx context.Context, s Source, f download.File, names []string, advance func(int64)) (file string, _ error) {
	var reported int64
	err := s.try(func(_ int, mirror string) (err error) {
		for _, name := range names {
			advance(-reported) // each download reports what it finds there already
			f.URL, reported = mirror+"/"+name, 0
			if file, err = a.Downloads.Fetch(ctx, f, func(n int64) { reported += n; advance(n) }); hint.Of(err) == "" {
				break
			}
		}
		return err
	})
	return file, err
}
