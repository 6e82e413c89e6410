package images

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/oci/ocitest"
)

// pushFiles makes a bundle as a stranger could.
func pushFiles(t *testing.T, l *Library, text string, notes map[string]string, names ...string) oci.Ref {
	ocitest.HideLogins(t)
	bundle := oci.Bundle{Files: map[string]string{}, Notes: notes}
	for _, name := range names {
		bundle.Files[name] = expect.Files{"file": text}.Write(t, t.TempDir()) + "/file"
	}
	return expect.Must(oci.Ref(ocitest.NewRegistry(t).Host+"/team").Push(t.Context(), nil, bundle, t.TempDir(), l.Progress))
}

func TestAPushedImageBringsOnlyItsLayers(t *testing.T) {
	l := quietLibrary(t)
	ref := pushFiles(t, l, "x", map[string]string{revisionNote(Kernel): l.Kernel().Revision},
		"image/root.erofs", "image/mirrors.json", "image/manifest.json", "image/../../../out.erofs", "kernel/vmlinux")
	image := expect.Must(l.Image(t.Context(), Spec{Base: string(ref)}, l.Store.Ensure))
	expect.Equal(t, len(image.Files), 1)
	expect.Equal(t, expect.Must(l.Store.Names()), []string{image.Name})
	expect.Equal(t, expect.Tree(t, l.Store.Scratch("")), expect.Files{})
}

func TestAPushedKernelIsTakenOnlyIfItFitsAndThereIsNone(t *testing.T) {
	l := quietLibrary(t)
	pull := func(text, revision string) {
		expect.OK(t, l.PullBootArtifacts(t.Context(), pushFiles(t, l, text, map[string]string{revisionNote(Kernel): revision}, "kernel/vmlinux")))
	}
	pull("of another release", "other")
	pull("first", l.Kernel().Revision)
	pull("second", l.Kernel().Revision)
	expect.Equal(t, expect.Tree(t, expect.Must(l.Store.Current(Kernel)).Dir)[KernelFile], "first")
}

func TestSpecsThatMeanTheSameShareAName(t *testing.T) {
	name := func(base string, packages []string, setup ...string) string {
		return Spec{Base: base, Additions: Additions{Packages: packages, Setup: setup}}.Name()
	}
	expect.Equal(t, name(Headless, []string{}), Headless)
	expect.Equal(t, name("ubuntu", []string{"b", "a", "a"}), name("library/ubuntu:latest", []string{"a", "b"}))
	distinct := map[string]bool{
		name("a/app", nil): true, name("b/app", nil): true, name("a/app:2", nil): true, name("/app", nil): true,
		name("a/app", []string{"x"}): true, name("a/app", nil, "x"): true, name("a/app", nil, "x", "y"): true, name("a/app", nil, "y", "x"): true,
	}
	expect.Equal(t, len(distinct), 8)
}
