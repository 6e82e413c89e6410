package oci

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/sandbox/sandbox/internal/hint"
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// Progress announces slow work; see ui.UI.Task.
type Progress = func(title string, total int64) (advance func(steps int64), finish func())

// Config is what an image's ENV, USER, WORKDIR and LABEL lines set.
type Config struct {
	Env           []string
	User, WorkDir string
	Labels        map[string]string
}

// Image is an image whose layers have yet to be read.
type Image struct {
	// Digest changes with the image's content.
	Digest string
	Config

	ref      Ref
	image    v1.Image
	manifest *v1.Manifest // nil unless it is in a registry
	diffIDs  []v1.Hash
}

// Open reads the image's manifest and configuration. ctx also governs all later reading.
// via carries the requests to a registry, and is nil for the default transport.
func (r Ref) Open(ctx context.Context, via http.RoundTripper) (image *Image, err error) {
	if r.Path() == "" {
		image, err = r.openRemote(ctx, via)
	} else {
		image, err = r.openLocal()
	}
	if err == nil {
		err = image.readConfig()
	}
	if err != nil {
		return nil, r.wrapError(err)
	}
	return image, nil
}

func (r Ref) wrapError(err error) error {
	if r.Path() == "" {
		err = explain(err, r)
	}
	next := cmp.Or(hint.Of(err), "give the directory of an OCI layout, or a file from `docker save`")
	return hint.With(fmt.Errorf("image %s: %w", r, err), "%s", next)
}

func (i *Image) readConfig() error {
	config, err := i.image.ConfigFile()
	if err != nil {
		return err
	}
	if imagePlatform := config.Platform(); imagePlatform != nil && !imagePlatform.Satisfies(platform) {
		return errPlatform(imagePlatform.String())
	}
	i.Config, i.diffIDs = Config{config.Config.Env, config.Config.User, config.Config.WorkingDir, config.Config.Labels}, config.RootFS.DiffIDs
	return i.checkBundle()
}

func errPlatform(has string) error {
	return hint.With(fmt.Errorf("it is for %.100s", has), "use an image for %v", platform)
}

// ReadLayers passes the tar of each layer to read, lowest first. Layers from a registry are kept
// in the directory downloads, so that images share them.
func (i *Image) ReadLayers(ctx context.Context, downloads string, progress Progress, read func(io.Reader) error) error {
	layers, err := i.layers(ctx, downloads, progress)
	if err == nil && len(layers) != len(i.diffIDs) {
		err = errDamaged(fmt.Errorf("it has %d layers, and lists %d", len(layers), len(i.diffIDs)))
	}
	if err != nil {
		return i.ref.wrapError(err)
	}
	advance, finish := progress("Unpacking "+string(i.ref), int64(len(layers)))
	defer finish()
	for n, open := range layers {
		if err := readChecked(ctx, open, i.diffIDs[n], read); err != nil {
			return i.ref.wrapError(errDamaged(fmt.Errorf("layer %d: %w", n+1, err)))
		}
		advance(1)
	}
	return nil
}

func errDamaged(err error) error {
	return hint.With(err, "check that the disk has room, and that the image is sound")
}

type opener = func() (io.ReadCloser, error)

func (i *Image) layers(ctx context.Context, downloads string, progress Progress) (openers []opener, err error) {
	if i.manifest != nil {
		return i.download(ctx, i.manifest.Layers, downloads, progress)
	}
	layers, err := i.image.Layers()
	for _, layer := range layers {
		openers = append(openers, layer.Uncompressed)
	}
	return openers, err
}

func (i *Image) download(ctx context.Context, blobs []v1.Descriptor, dir string, progress Progress) (openers []opener, err error) {
	var size int64
	for _, blob := range blobs {
		size += blob.Size
		openers = append(openers, func() (io.ReadCloser, error) { return openDecompressed(filepath.Join(dir, blob.Digest.Hex)) })
	}
	advance, finish := progress(fmt.Sprintf("Pulling %s (%d MB)", i.ref, size/1e6), size)
	defer finish()
	return openers, i.fetch(ctx, blobs, dir, advance)
}

func readChecked(ctx context.Context, open opener, want v1.Hash, read func(io.Reader) error) error {
	plain, err := open()
	if err != nil {
		return err
	}
	defer plain.Close()
	sum := sha256.New()
	content := io.TeeReader(interruptible{ctx, plain}, sum)
	if err := read(content); err != nil {
		return err
	}
	// A tar's reader stops short of its padding.
	if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	if fmt.Sprintf("%x", sum.Sum(nil)) != want.Hex {
		return fmt.Errorf("its content is not %v", want)
	}
	return nil
}

type interruptible struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptible) Read(p []byte) (int, error) {
	if i.ctx.Err() != nil {
		return 0, context.Cause(i.ctx)
	}
	return i.r.Read(p)
}

// openDecompressed opens a file, and undoes gzip or zstd.
func openDecompressed(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var plain io.Reader
	magic := make([]byte, 4)
	_, _ = f.ReadAt(magic, 0)
	switch buffered := bufio.NewReaderSize(f, 256<<10); {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		plain, err = gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		// With one thread it starts no goroutine, and so needs no closing.
		plain, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
	default:
		return f, nil // which lets a tar's reader seek
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{plain, f}, nil
}
