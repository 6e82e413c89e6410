package images

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"pault.ag/go/debian/deb"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/kmod"
)

// Kernel names the kernel's artifact.
const Kernel = "kernel"

// The files of the kernel's artifact.
const (
	KernelFile = "vmlinux"
	// BootModules is the directory of the modules that the guest's init loads. Their names sort in load order.
	BootModules = "boot"
	// AllModules is the archive of every module, for package kmod.
	AllModules = "modules.zip"
	// KVMModules is the directory of the modules, named likewise, that let an emulated guest run VMs of its own.
	KVMModules = "kvm"
)

var kernelModules = map[string][]string{
	BootModules: {
		"virtio_mmio", "virtio_blk", "virtio_balloon",
		"vsock", "vmw_vsock_virtio_transport_common", "vmw_vsock_virtio_transport",
		"libcrc32c", "erofs", "overlay", "tun",
	},
	KVMModules: arch.Pick([]string{"irqbypass", "kvm", "kvm-amd"}, nil), // arm64 has it built in
}

// Kernel returns the recipe of Debian's cloud kernel.
func (l *Library) Kernel() store.Recipe {
	return store.Recipe{Name: Kernel, Revision: revision("3", fmt.Sprint(kernelModules)), Plan: func(ctx context.Context) (store.Plan, error) {
		index, err := l.packages(ctx)
		if err != nil {
			return store.Plan{}, err
		}
		meta, err := index.Package("linux-image-cloud-" + debian.Arch)
		if err != nil {
			return store.Plan{}, err
		}
		image, err := index.Package(meta.FirstNeed())
		build := func(ctx context.Context, out, _ string) error {
			return l.pull(ctx, "the kernel", []debian.Package{image}, func(file string) error { return unpackKernel(file, out) })
		}
		return store.Plan{Source: image.SHA256, Description: "Linux " + image.Version, Build: build}, err
	}}
}

func unpackKernel(file, out string) error {
	wanted := map[string]string{"vmlinuz": KernelFile}
	for dir, modules := range kernelModules {
		for i, module := range modules {
			wanted[module+kmod.Suffix] = filepath.Join(dir, fmt.Sprintf("%02d-%s.ko", i, module))
		}
	}
	archive, err := os.Create(filepath.Join(out, AllModules))
	if err != nil {
		return err
	}
	defer archive.Close()
	packer := kmod.NewPacker(archive)
	err = debian.Walk(file, func(header *tar.Header, r io.Reader) error {
		content, err := io.ReadAll(r)
		if err = cmp.Or(err, packer.Add(header.Name, content)); err != nil {
			return err
		}
		name, decompress := path.Base(header.Name), decompressModule
		if strings.HasPrefix(header.Name, "/boot/vmlinuz-") {
			name, decompress = "vmlinuz", arch.Pick(extractBzImage, checkImage)
		}
		target, ok := wanted[name]
		if !ok {
			return nil
		}
		delete(wanted, name)
		plain, err := decompress(bytes.NewReader(content))
		if err != nil {
			return err
		}
		defer plain.Close()
		return writeFile(filepath.Join(out, target), plain, 0o644)
	})
	if err = cmp.Or(err, packer.Close(), archive.Close()); err == nil && len(wanted) > 0 {
		err = fmt.Errorf("the package lacks %v", slices.Sorted(maps.Keys(wanted)))
	}
	return err
}

// extractBzImage returns the ELF kernel inside a bzImage. Firecracker boots that form, and it
// spares an emulated guest the decompression.
func extractBzImage(r io.Reader) (io.ReadCloser, error) {
	const setupSectorsAt, payloadAt, sizeTrailer = 0x1f1, 0x248, 4
	image, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	if len(image) < payloadAt+8 {
		return nil, errors.New("the kernel is not a bzImage")
	}
	start := (int(image[setupSectorsAt])+1)*512 + int(binary.LittleEndian.Uint32(image[payloadAt:]))
	end := start + int(binary.LittleEndian.Uint32(image[payloadAt+4:])) - sizeTrailer
	if start > end || end > len(image) {
		return nil, errors.New("the kernel is not a bzImage")
	}
	return deb.DecompressorFor(".zst")(bytes.NewReader(image[start:end]))
}

// checkImage checks that an arm64 kernel is an uncompressed Image, which Debian ships and Firecracker boots.
func checkImage(r io.Reader) (io.ReadCloser, error) {
	const magicAt, magic = 0x38, "ARM\x64"
	image := bufio.NewReader(r)
	if header, _ := image.Peek(magicAt + len(magic)); len(header) < magicAt || string(header[magicAt:]) != magic {
		return nil, errors.New("the kernel is not an arm64 Image")
	}
	return io.NopCloser(image), nil
}

func decompressModule(r io.Reader) (io.ReadCloser, error) {
	module, err := kmod.Unpack(r)
	return io.NopCloser(bytes.NewReader(module)), err
}
