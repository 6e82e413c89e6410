package sandbox

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/toolchain"
	"github.com/sandbox/sandbox/internal/toolchain/detect"
	"github.com/sandbox/sandbox/internal/workspace"
)

// Initialized is what Init has done. Scripts depend on its JSON.
type Initialized struct {
	Path    string `json:"path"`
	Created bool   `json:"created"`
	// The rest is empty unless the file was created.
	Toolchains []ToolchainStatus `json:"toolchains,omitempty"`
	Install    []string          `json:"install,omitempty"`
	// Found and PassedOver say for people what of the project's own files was used, and what was not.
	Found      []string `json:"found,omitempty"`
	PassedOver []string `json:"passed_over,omitempty"`
}

// Init makes the working directory a project, with the toolchains and the install that its files call for.
// It leaves a settings file that is there as it is.
func (c Caller) Init(ctx context.Context) (Initialized, error) {
	done := Initialized{Path: filepath.Join(c.Env.WorkDir, config.FileName)}
	if config.HasFile(c.Env.WorkDir) {
		return done, nil
	}
	dir := followLinks(c.Env.WorkDir)
	// Only the files that a sandbox will have can be installed from.
	files, unlisted := workspace.Project{Dir: dir, Getenv: c.Env.Get}.Paths(ctx)
	plan := detect.Read(c.Env, dir, files)
	if unlisted != nil {
		plan.PassedOver = append(plan.PassedOver, "every file, since "+unlisted.Error())
	}
	set, err := toolchain.Resolve(c.Env, dir, plan.Toolchains, nil)
	if err != nil || ctx.Err() != nil {
		return done, cmp.Or(err, context.Cause(ctx))
	}
	done.Created, done.Toolchains, done.Install, done.Found, done.PassedOver = true, describeToolchains(set), plan.Install, plan.Found, plan.PassedOver
	return done, c.Env.Init(c.Env.WorkDir, plan.Toolchains, plan.Install)
}
