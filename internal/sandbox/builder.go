package sandbox

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/dockerfile"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// The tags of the images in a builder.
	baseTag, featuresTag = "sandbox-build:base", "sandbox-build:features"

	// maxArchive leaves room for layers that hide each other's files. An image has at most 32 GiB.
	maxArchive = 64 * spec.GiB

	// tidyScript bounds what a builder keeps for the next.
	tidyScript = `find . -mindepth 1 -delete
docker image prune --force
docker builder prune --force --keep-storage 20GB
sync; fstrim . || true`
)

// builder makes an image with Docker, in a throwaway that has the sandbox's network and nothing else of it.
// The cache keeps that throwaway's disk for the next build, with BuildKit's layers on it.
type builder struct {
	m          *Manager
	record     state.Record // of the sandbox that the image is for
	inputs     *buildInputs
	digest     string
	isUpdating bool

	guest *Sandbox
	log   *state.LogWriter
}

// forBuilder returns the record of a builder's throwaway, with the network of the sandbox that it builds for.
func (b *builder) forBuilder(r state.Record) state.Record {
	r.Settings.Network, r.Settings.Env = b.record.Settings.Network, nil
	r.Settings.Network.Role = nil
	return r
}

// run is images.Build.Run.
func (b *builder) run(ctx context.Context, archive, scratch string) (result images.BuildResult, err error) {
	// What can fail without a guest comes first.
	features, err := b.fetchFeatures(ctx)
	if err != nil {
		return result, err
	}
	var base *oci.Image
	var digests dockerfile.Digests
	packed := filepath.Join(scratch, "context.tar")
	if b.inputs.context == nil {
		base, err = b.inputs.base.Open(ctx, b.m.Env.Transport())
	} else {
		digests, err = b.packContext(packed)
	}
	if err != nil {
		return result, err
	}
	result.Inputs.Digest = b.digest
	for _, f := range features {
		result.Features = append(result.Features, f.Metadata())
	}
	return result, b.inThrowaway(ctx, func() (err error) {
		tag, ranTriggers := baseTag, false
		if base != nil {
			err = b.loadBase(ctx, base)
		} else if ranTriggers, err = b.buildDockerfile(ctx, packed); ranTriggers {
			result.Inputs.Context = digests.Whole
		}
		if err == nil && len(features) > 0 {
			tag, err = featuresTag, b.installFeatures(ctx, features)
		}
		if err != nil {
			return err
		}
		return b.save(ctx, tag, archive)
	})
}

func (b *builder) fetchFeatures(ctx context.Context) ([]*devcontainer.Feature, error) {
	if !b.inputs.hasFeatures() {
		return nil, nil
	}
	return b.inputs.container.FetchFeatures(func(r devcontainer.FeatureRequest) ([]byte, error) {
		if r.Folder() != "" {
			return b.inputs.localFeatures[r.Folder()], nil
		}
		_, finish := b.m.Report.Task("Pulling the Feature "+r.Ref, 0)
		defer finish()
		return oci.Ref(r.Pinned()).ReadFeature(ctx, b.m.Env.Transport())
	})
}

func (b *builder) packContext(path string) (dockerfile.Digests, error) {
	f, err := os.Create(path)
	if err != nil {
		return dockerfile.Digests{}, err
	}
	archive := tar.NewWriter(f)
	digests, err := b.inputs.context.Pack(archive)
	if err = cmp.Or(err, archive.Close(), f.Close()); err == nil && b.inputs.digest(digests.Used) != b.digest {
		err = hint.With(fmt.Errorf("a file that %s copies has just changed", b.inputs.dockerfile.Path), "repeat the command")
	}
	return digests, err
}

// inThrowaway calls build once b has a guest. It keeps the layers of a build that fails too, for the next attempt.
func (b *builder) inThrowaway(ctx context.Context, build func() error) error {
	image, settings, host := b.record.ImageSpec(), b.record.Settings, b.m.host()
	log, err := b.m.Home.NewBuildLog(image.Built)
	if err != nil {
		return err
	}
	b.log = &state.LogWriter{Log: log}
	defer b.log.Close()
	flags := spec.Settings{Profile: spec.Headless, CPUs: settings.CPUs, RAM: max(settings.RAM, spec.Defaults.RAM), Driver: settings.Driver, Docker: new(true)}
	// A template of that disk would be a second copy of it, and serve only once.
	up := UpOptions{Flags: flags, Cold: host.HasLayers(image.Built), installer: &installer{builder: b}}
	_, finish := b.m.Report.Task("Starting a builder for "+image.Base, 0)
	finish() // the start has tasks of its own
	t, err := b.m.startThrowaway(ctx, "", RunOptions{Up: up})
	if err != nil {
		return err
	}
	defer func() { _, _ = t.end() }() // the next command clears away what is left
	b.guest = t.sandbox
	if err := b.awaitDocker(ctx); err != nil {
		return hint.With(err, "repeat the command")
	}
	failure := build()
	if failure != nil && errcode.Of(failure) != errcode.BuildFailed {
		return failure
	}
	if err := b.keepLayers(ctx, t); err != nil && ctx.Err() == nil {
		b.m.Report.Warnf("the next build starts without this one's layers: %v", err)
	}
	return failure
}

// awaitDocker fails with the daemon's own words, which its clients do not get.
func (b *builder) awaitDocker(ctx context.Context) error {
	defer b.m.Report.Spin("Waiting for the builder's Docker")()
	timeout, err := b.m.host().Timeout()
	if err != nil {
		return err
	}
	return boot.AwaitServices(ctx, b.guest.dial, timeout)
}

func (b *builder) keepLayers(ctx context.Context, t *Throwaway) error {
	if err := b.exec(ctx, "tidy up", wire.Streams{Stdout: io.Discard, Stderr: io.Discard}, "sh", "-ec", tidyScript); err != nil {
		return err
	}
	disk, err := b.guest.stopAndOpenDisk(ctx)
	if err != nil {
		return err
	}
	defer disk.Close()
	return b.m.host().SaveLayers(ctx, t.record, b.record.ImageSpec(), disk)
}

// exec runs a program in the builder. Output that streams has no place for goes into the log.
func (b *builder) exec(ctx context.Context, what string, streams wire.Streams, args ...string) error {
	streams.Stdout, streams.Stderr = cmp.Or[io.Writer](streams.Stdout, b.log), cmp.Or[io.Writer](streams.Stderr, b.log)
	p := b.guest.process(wire.Command{Args: args, User: "0"})
	exit, err := p.Run(ctx, streams)
	if err != nil || exit.Status == 0 {
		return err
	}
	detail := append(lastLines(b.log.Log.Path, shownLogLines), p.Warnings(ctx, exit)...)
	err = hint.WithDetail(errcode.BuildFailed.New("the builder failed to "+what), b.inputs.container.Mask(strings.Join(detail, "\n")))
	return hint.With(err, "the log is %s; a build has the network of %s, and only the files that a sandbox gets", b.log.Log.Path, config.FileName)
}

// build runs BuildKit, and shows each step that describe has a title for.
func (b *builder) build(ctx context.Context, what string, describe func(string) string, args ...string) (ranTriggers bool, _ error) {
	finish := func() {}
	defer func() { finish() }()
	progress := &dockerfile.Progress{Step: func(title string) {
		if title = describe(title); title != "" {
			finish()
			_, finish = b.m.Report.Task(fmt.Sprintf("Building: %.100s", b.inputs.container.Mask(title)), 0)
		}
	}}
	args = append([]string{"docker", "buildx", "build", "--progress=plain", "--provenance=false"}, args...)
	if b.isUpdating {
		args = append(args, "--no-cache")
	}
	err := b.exec(ctx, what, wire.Streams{Stderr: io.MultiWriter(b.log, progress)}, args...)
	return progress.RanTriggers, err
}

func (b *builder) buildDockerfile(ctx context.Context, packed string) (ranTriggers bool, _ error) {
	archive, err := os.Open(packed)
	if err != nil {
		return false, err
	}
	defer archive.Close()
	if err := b.exec(ctx, "unpack the context", wire.Streams{Stdin: archive}, "tar", "-x"); err != nil {
		return false, err
	}
	d := b.inputs.dockerfile
	args := []string{"--tag", baseTag, "--file", dockerfile.PackedFile, "--target=" + d.Target, fmt.Sprint("--pull=", b.isUpdating), dockerfile.PackedContext}
	for _, name := range slices.Sorted(maps.Keys(d.Args)) {
		args = append(args, "--build-arg="+name+"="+d.Args[name])
	}
	return b.build(ctx, "build "+d.Path, func(title string) string { return title }, args...)
}

// loadBase gives the builder an image that the host pulls, as it would if there were no Features.
func (b *builder) loadBase(ctx context.Context, base *oci.Image) error {
	tag := "sandbox-pulled:" + digestOf(base.Digest)
	quiet := wire.Streams{Stdout: io.Discard, Stderr: io.Discard}
	if b.exec(ctx, "", quiet, "docker", "tag", tag, baseTag) == nil {
		return nil
	}
	_, finish := b.m.Report.Task("Pulling "+string(b.inputs.base), 0)
	defer finish()
	archive, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		written <- base.WriteArchive(w, tag)
		_ = w.Close()
	}()
	const script = `docker images --format '{{.Repository}}:{{.Tag}}' sandbox-pulled | xargs -r docker rmi; docker load --quiet; docker tag "$0" "$1"`
	err := b.exec(ctx, "load "+string(b.inputs.base), wire.Streams{Stdin: archive}, "sh", "-ec", script, tag, baseTag)
	_ = archive.Close()
	if cause := <-written; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}

func (b *builder) installFeatures(ctx context.Context, features []*devcontainer.Feature) error {
	var inspected bytes.Buffer
	if err := b.exec(ctx, "inspect the image", wire.Streams{Stdout: &boundedWriter{&inspected, 4 * spec.MiB}}, "docker", "image", "inspect", "--format={{json .Config}}", baseTag); err != nil {
		return err
	}
	var base oci.Config
	if err := json.Unmarshal(inspected.Bytes(), &base); err != nil {
		return fmt.Errorf("inspect the image: %w", err)
	}
	metadata, err := devcontainer.ParseLabel(base.Labels[devcontainer.MetadataLabel])
	if err != nil {
		return fmt.Errorf("%s: %w", b.record.Settings.Image, err)
	}
	text, err := devcontainer.FeaturesDockerfile(baseTag, base.User, features)
	if err != nil {
		return err
	}
	users := b.inputs.container.Users().Over(metadata, base.User)
	for i, f := range features {
		const script = `mkdir -p "features/$0"; cd "features/$0"; tar -x --no-same-owner; rm -f "$1"; printf %s "$2" >"$1"`
		args := []string{"sh", "-ec", script, devcontainer.FeatureFolder(i), devcontainer.RunnerName, f.Runner(users)}
		if err := b.exec(ctx, "unpack "+f.Ref, wire.Streams{Stdin: bytes.NewReader(f.Archive)}, args...); err != nil {
			return err
		}
	}
	if err := b.exec(ctx, "prepare the Features", wire.Streams{Stdin: strings.NewReader(text)}, "sh", "-c", "cat >features/Dockerfile"); err != nil {
		return err
	}
	_, err = b.build(ctx, "install the Features", devcontainer.DescribeStep, "--tag", featuresTag, "features")
	return err
}

func (b *builder) save(ctx context.Context, tag, archive string) error {
	f, err := os.Create(archive)
	if err != nil {
		return err
	}
	_, finish := b.m.Report.Task("Fetching the image from the builder", 0)
	defer finish()
	return cmp.Or(b.exec(ctx, "save the image", wire.Streams{Stdout: &boundedWriter{f, maxArchive}}, "docker", "save", tag), f.Close())
}

// boundedWriter fails once a guest has written more than room.
type boundedWriter struct {
	to   io.Writer
	room spec.Size
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	if w.room -= spec.Size(len(p)); w.room < 0 {
		return 0, hint.With(errors.New("the builder's output is too large"), "make the image smaller")
	}
	return w.to.Write(p)
}
