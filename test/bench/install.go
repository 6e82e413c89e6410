package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// installScript makes 20,000 files in 1,000 folders. They have 8 kB each, about as npm's packages do.
const installScript = `install = ["""python3 -c '
import os
for n in range(20000):
    os.makedirs(f"node_modules/{n // 20}", exist_ok=True)
    open(f"node_modules/{n // 20}/{n}.js", "wb").write(os.urandom(8000))
'"""]`

func (b *bench) install(context.Context) {
	runIn := func(name, settings string) measure {
		project := filepath.Join(b.dir+"-projects", name)
		b.ok(os.MkdirAll(project, 0o700))
		b.ok(os.WriteFile(filepath.Join(project, "sandbox.toml"), []byte(settings), 0o600))
		b.ok(os.WriteFile(filepath.Join(project, ".gitignore"), []byte("node_modules\n"), 0o600))
		return func() time.Duration {
			cmd := b.command("run", "--trust", "--", "true")
			cmd.Dir = project
			return b.time(cmd)
		}
	}
	took := medians(b.scaled(15), runIn("installed", installScript), runIn("empty", ""), func() time.Duration { return b.time(b.command("run", "--", "true")) })
	b.ratio("`run -- true`, with 20,000 installed files", took[0], "an empty project", took[1], 1.5)
	b.ratio("`run -- true` in an empty project", took[1], "with no project", took[2], 1.5)
	b.ok(os.RemoveAll(b.dir + "-projects"))
	// The cache is the user's own. A template has the name of its install in its own.
	names, _ := b.Cache.Names()
	for _, name := range names {
		if a, _ := b.Cache.Current(name); strings.HasPrefix(a.Source, b.dir) {
			for _, made := range names {
				if strings.Contains(made, name) {
					b.Cache.Drop(made)
				}
			}
		}
	}
}
