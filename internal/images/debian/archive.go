// Package debian reads Debian's archive, verified from the signature of its InRelease down to each
// package's hash, and unpacks packages without running their scripts.
package debian

import (
	"bytes"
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
	Suite = "trixie"
	Arch  = arch.Host
)

// Keyring holds the Debian Project's public keys for Debian 13, as in its
// package debian-archive-keyring:
//
//	04B5 4C3C DCA7 9751 B16B  C6B5 2256 29DF 75B1 88BD  automatic signing key
//	4158 7F7D B8C7 74BC CF13  1416 762F 67A0 B2C3 9DE4  stable release key
//
//go:embed keyring.asc
var Keyring string

const (
	maxRelease = 4 << 20
	indexName  = "main/binary-" + Arch + "/Packages.xz"
)

// Archive is a mirror, and the keys that verify it.
type Archive struct {
	Mirror    string
	Keyring   string // armored
	Downloads download.Client
}

// Release is the signed summary of the archive.
type Release struct {
	Version string
	Index   download.File
}

// withMirrorHint replaces a download's hint with one about choosing a mirror.
func withMirrorHint(err error) error {
	if hint.Of(err) == "" {
		return err
	}
	if errors.Is(err, download.ErrWrongHash) {
		return withUntrustedHint(err)
	}
	return hint.With(err, "check the network and HTTPS_PROXY, or choose a mirror with SANDBOX_DEBIAN_MIRROR; then repeat the command")
}

func withUntrustedHint(err error) error {
	return hint.With(err, "the mirror is mid-update or not to be trusted: try later, or choose another with SANDBOX_DEBIAN_MIRROR")
}

// Release fetches and verifies the archive's InRelease.
func (a Archive) Release(ctx context.Context) (Release, error) {
	dist := a.Mirror + "/dists/" + Suite + "/"
	signed, err := a.Downloads.Get(ctx, dist+"InRelease", maxRelease)
	if err != nil {
		return Release{}, withMirrorHint(err)
	}
	fields, err := a.verify(signed)
	if err != nil {
		return Release{}, withUntrustedHint(fmt.Errorf("%sInRelease: %w", download.Redact(dist), err))
	}
	for line := range strings.Lines(fields["SHA256"]) {
		if f := strings.Fields(line); len(f) == 3 && f[2] == indexName {
			size, err := strconv.ParseInt(f[1], 10, 64)
			return Release{fields["Version"], download.File{URL: dist + indexName, SHA256: f[0], Size: size}}, err
		}
	}
	return Release{}, withUntrustedHint(fmt.Errorf("%sInRelease does not list %s", download.Redact(dist), indexName))
}

func (a Archive) verify(signed []byte) (map[string]string, error) {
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
	if fields["Codename"] != Suite {
		return nil, fmt.Errorf("it is for %q, not %s", fields["Codename"], Suite)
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

// Index fetches the list of packages, and verifies it against r.
func (a Archive) Index(ctx context.Context, r Release, advance func(int64)) (*Index, error) {
	file, err := a.Downloads.Fetch(ctx, r.Index, advance)
	if err != nil {
		return nil, withMirrorHint(err)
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
	text, err := io.ReadAll(decompressed)
	if err != nil {
		return nil, err
	}
	return ParseIndex(text), nil
}

// Fetch returns the path of a verified copy of p.
func (a Archive) Fetch(ctx context.Context, p Package, advance func(int64)) (string, error) {
	// Object stores behind mirrors read "+" as a space.
	address := a.Mirror + "/" + strings.ReplaceAll(p.Filename, "+", "%2b")
	file, err := a.Downloads.Fetch(ctx, download.File{URL: address, SHA256: p.SHA256, Size: p.Size}, advance)
	return file, withMirrorHint(err)
}
