// Generate writes what is derived from the commands' help. It is a program of
// its own so that none of this is in the product's binary.
//
//	go run ./docs/generate              # docs/commands.md
//	go run ./docs/generate -share DIR   # man pages and completions, for a release
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/cli"
)

func main() {
	share := flag.String("share", "", "write man pages and completions into `DIR`, laid out as /usr/share is")
	flag.Parse()
	var err error
	if *share == "" {
		err = os.WriteFile("docs/commands.md", []byte(reference(cli.Commands())), 0o644)
	} else {
		err = writeShare(*share)
	}
	if err != nil {
		log.Fatal(err)
	}
}

var completionFiles = map[string]string{
	"bash": "bash-completion/completions/sandbox",
	"fish": "fish/vendor_completions.d/sandbox.fish",
	"zsh":  "zsh/site-functions/_sandbox",
}

func writeShare(dir string) error {
	for shell, name := range completionFiles {
		var script bytes.Buffer
		root := cli.Commands()
		root.SetArgs([]string{"completion", shell})
		root.SetOut(&script)
		if err := errors.Join(root.Execute(), write(filepath.Join(dir, name), script.Bytes())); err != nil {
			return err
		}
	}
	for _, cmd := range tree(cli.Commands()) {
		var page bytes.Buffer
		w := gzip.NewWriter(&page)
		_, err := w.Write(manPage(cmd))
		if err := errors.Join(err, w.Close(), write(filepath.Join(dir, "man/man1", slug(cmd)+".1.gz"), page.Bytes())); err != nil {
			return err
		}
	}
	return nil
}

func write(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// tree returns cmd and all the commands below it, in the order of the help.
func tree(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range children(cmd) {
		all = append(all, tree(sub)...)
	}
	return all
}

func children(cmd *cobra.Command) (shown []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			shown = append(shown, sub)
		}
	}
	return shown
}
