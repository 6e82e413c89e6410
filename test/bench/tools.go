package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/config"
)

func (b *bench) tools(context.Context) {
	b.ok(os.WriteFile(filepath.Join(b.dir, config.UserFileName), []byte("[tools.nothing]\ncommand = [\"true\"]\n"), 0o600))
	b.sandbox("up")
	took := medians(b.scaled(40), b.timed("exec", "--", "true"), b.timed("exec", "--", "tools", "nothing"))
	b.ratio("`exec -- tools nothing`, which runs `true` on the host", took[1], "`exec -- true`", took[0], 3)
}
