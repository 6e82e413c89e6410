package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/hint"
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
	// Devcontainer is the file that takes the place of those. IsTrusted is false until the user agrees to it.
	Devcontainer string `json:"devcontainer,omitempty"`
	IsTrusted    bool   `json:"trusted,omitempty"`
	// Registries are those that the devcontainer pulls from inside a guest.
	Registries []string `json:"registries,omitempty"`
	// Found and PassedOver say for people what of the project's own files was used, and what was not.
	Found      []string `json:"found,omitempty"`
	PassedOver []string `json:"passed_over,omitempty"`
}

// InitOptions says what Init is to take from a project.
type InitOptions struct {
	// NoDevcontainer passes over its devcontainer.json.
	NoDevcontainer bool
}

// Init makes the working directory a project, with its devcontainer.json, or else with the toolchains
// and the install that its files call for. It leaves a settings file that is there as it is.
func (c Caller) Init(ctx context.Context, opts InitOptions) (Initialized, error) {
	done := Initialized{Path: filepath.Join(c.Env.WorkDir, config.FileName)}
	if config.HasFile(c.Env.WorkDir) {
		return done, nil
	}
	dir := followLinks(c.Env.WorkDir)
	if !opts.NoDevcontainer && done.findDevcontainer(dir, c.Env) {
		err := config.InitWithDevcontainer(c.Env.WorkDir, done.Devcontainer, done.Registries)
		if done.Created = err == nil; done.Created && c.Trust {
			_, _, err = c.trustProject(dir)
			done.IsTrusted = err == nil
		}
		return done, err
	}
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
	done.Created, done.Toolchains, done.Install, done.Found, done.PassedOver = true, describeToolchains(set), plan.Install, plan.Found, append(done.PassedOver, plan.PassedOver...)
	done.IsTrusted = true
	return done, c.Env.Init(c.Env.WorkDir, plan.Toolchains, plan.Install)
}

// findDevcontainer takes the first of the project's files that can be used, and reports whether there is one.
func (done *Initialized) findDevcontainer(project string, env config.Env) bool {
	for _, name := range devcontainer.Find(project) {
		if done.Devcontainer != "" {
			done.PassedOver = append(done.PassedOver, name+": to take that one, change `devcontainer` in "+config.FileName)
			continue
		}
		c, err := devcontainer.Load(project, name, env.Get)
		if err != nil {
			done.PassedOver = append(done.PassedOver, fmt.Sprintf("%v; %s", err, hint.Of(err)))
			continue
		}
		done.Devcontainer, done.Registries = name, c.Repositories()
		done.Found, done.PassedOver = c.Summary(), append(done.PassedOver, c.Unsupported...)
	}
	return done.Devcontainer != ""
}
