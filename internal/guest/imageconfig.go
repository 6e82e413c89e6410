package guest

import (
	"encoding/json"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// imageConfig is nil unless the root is a container image's.
var imageConfig = sync.OnceValue(func() (config *wire.ImageConfig) {
	if text, err := os.ReadFile(wire.ImageConfigFile); err != nil || json.Unmarshal(text, &config) != nil {
		return nil
	}
	return config
})

// asImage returns cmd with the image's USER and WORKDIR as its defaults.
func asImage(cmd wire.Command) (wire.Command, error) {
	image := imageConfig()
	if image == nil {
		return cmd, hint.With(errors.New("the sandbox's image records no USER or WORKDIR"),
			"use -u and -w; if it is a container image from an earlier release, `sandbox reset` converts it anew")
	}
	if cmd.User == "" {
		cmd.User, cmd.Env = image.User, slices.Concat([]string{"HOME=" + image.Home}, cmd.Env)
	}
	if dir := string(cmd.Dir); !path.IsAbs(dir) && !strings.HasPrefix(dir, "~") {
		cmd.Dir, cmd.MakeDir = wire.String(path.Join(image.Dir, dir)), dir == ""
	}
	return cmd, nil
}

// blameImage fills in what of the image's configuration may explain why cmd failed with this output.
func blameImage(exit *wire.Exit, cmd wire.Command, output string) {
	image := imageConfig()
	if image == nil || cmd.AsImage {
		return
	}
	if cmd.User == "" && isAnotherUser(image.User) && seemsDenied(exit.Status, output, image.Home) {
		exit.ImageUser = image.User
	}
	if namesFileOf(image.Dir, absolute(string(cmd.Dir)), strings.Join(cmd.Args, " ")+" "+output) {
		exit.ImageDir = image.Dir
	}
}

func isAnotherUser(name string) bool {
	theirs, err := lookUp(name)
	ours, _ := lookUp(wire.User)
	return err == nil && theirs.credential.Uid != ours.credential.Uid
}

// denials are how the C library, Node and the package managers say that a user lacks a right.
var denials = []string{"permission denied", "operation not permitted", "eacces", "superuser privilege", "be root", "as root"}

// seemsDenied also counts a shell's 127 if the PATH leads into home, which a shell cannot search and passes over.
func seemsDenied(status uint8, output, home string) bool {
	output = strings.ToLower(output)
	return slices.ContainsFunc(denials, func(text string) bool { return strings.Contains(output, text) }) ||
		status == 127 && slices.ContainsFunc(readImageEnv(), func(entry string) bool {
			return strings.HasPrefix(entry, "PATH=") && strings.Contains(entry, home+"/")
		})
}

// namesFileOf reports whether text names a file or a Python module that is in workDir, and not in dir.
func namesFileOf(workDir, dir, text string) bool {
	if workDir == "/" {
		return false
	}
	named := map[string]bool{}
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\"'`‘’:;,()", r) }) {
		first, _, _ := strings.Cut(strings.TrimPrefix(path.Clean(word), dir+"/"), "/")
		named[first], named[first+".py"] = true, true
	}
	entries, _ := os.ReadDir(workDir)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		if !named[entry.Name()] {
			return false
		}
		_, err := os.Lstat(path.Join(dir, entry.Name()))
		return err != nil
	})
}
