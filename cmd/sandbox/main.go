// Sandbox gives a coding agent a disposable computer. One binary plays every
// role, and main only picks it.
package main

import (
	"os"

	"github.com/sandbox/sandbox/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
