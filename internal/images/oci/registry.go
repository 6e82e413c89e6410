package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/download"
)

const (
	parallelDownloads = 4
	attempts          = 3
	firstPause        = 250 * time.Millisecond // before the first retry, and then doubled
)

func options(ctx context.Context, via http.RoundTripper) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithPlatform(platform), remote.WithUserAgent("sandbox"),
		remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithTransport(httpsOnly{download.StallGuard{Next: cmp.Or(via, remote.DefaultTransport)}}),
	}
}

// httpsOnly allows plain HTTP only on loopback, as Docker does. The library alone would also send
// a password over plain HTTP to any private address.
type httpsOnly struct{ next http.RoundTripper }

func (e httpsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	host := r.URL.Hostname()
	if addr, _ := netip.ParseAddr(host); r.URL.Scheme != "https" && !addr.IsLoopback() && host != "localhost" {
		return nil, fmt.Errorf("%s needs HTTPS", r.URL.Host)
	}
	return e.next.RoundTrip(r)
}

// explain turns a registry's refusal into one line, with a hint.
func explain(err error, r Ref) error {
	if err == nil || hint.Of(err) != "" {
		return err
	}
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return hint.With(err, "check the network, HTTPS_PROXY and Docker's config.json; then repeat the command")
	}
	err = fmt.Errorf("the registry answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	if len(refusal.Errors) > 0 {
		err = fmt.Errorf("%w: %.200s", err, strings.Join(strings.Fields(refusal.Errors[0].Message), " "))
	}
	switch ref, _ := r.remote(); refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return hint.With(err, "check the name, or log in with `docker login %s`", ref.Context().RegistryStr())
	case http.StatusNotFound:
		return hint.With(err, "check the name and the tag")
	default:
		return hint.With(err, "try again later")
	}
}

func (r Ref) openRemote(ctx context.Context, via http.RoundTripper) (*Image, error) {
	ref, err := r.remote()
	if err != nil {
		return nil, err
	}
	image, err := remote.Image(ref, options(ctx, via)...)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	for _, layer := range manifest.Layers {
		if len(layer.URLs) > 0 {
			return nil, hint.With(errors.New("it has layers outside the registry"), "use an image for Linux")
		}
	}
	digest, err := image.Digest()
	return &Image{Digest: digest.String(), ref: r, image: image, manifest: manifest}, err
}

// fetch downloads into dir the blobs that it lacks, named by their hashes.
func (i *Image) fetch(ctx context.Context, blobs []v1.Descriptor, dir string, advance func(int64)) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(parallelDownloads)
	for _, blob := range blobs {
		group.Go(func() (err error) {
			file := filepath.Join(dir, blob.Digest.Hex)
			if sum, _ := download.Hash(file); sum == blob.Digest.Hex {
				advance(blob.Size)
				return nil
			}
			pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: firstPause << attempts, Multiplier: 2}
			_, err = backoff.Retry(ctx, func() (any, error) { return nil, i.fetchOne(blob, file, advance) },
				backoff.WithBackOff(pauses), backoff.WithMaxTries(attempts), backoff.WithMaxElapsedTime(0))
			return err
		})
	}
	return explain(group.Wait(), i.ref)
}

// fetchOne downloads one blob. The library checks its size and hash.
func (i *Image) fetchOne(blob v1.Descriptor, file string, advance func(int64)) error {
	layer, err := i.image.LayerByDigest(blob.Digest)
	if err != nil {
		return err
	}
	body, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer body.Close()
	part, err := os.CreateTemp(filepath.Dir(file), "*.part")
	if err != nil {
		return err
	}
	defer os.Remove(part.Name())
	n, err := io.Copy(io.MultiWriter(part, meter(advance)), body)
	if err := cmp.Or(err, part.Close()); err != nil {
		advance(-n)
		return err
	}
	return os.Rename(part.Name(), file)
}

// meter counts what is written to it.
type meter func(int64)

func (m meter) Write(p []byte) (int, error) {
	m(int64(len(p)))
	return len(p), nil
}
