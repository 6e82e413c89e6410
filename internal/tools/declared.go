package tools

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/spec"
)

// Declared turns the tools that one sandbox's configuration declares into grants.
type Declared struct {
	// Sandbox and Project are the sandbox's name and its project's directory, which programs are given.
	Sandbox, Project string
	// Env gives programs their HOME and PATH, and requests their proxy.
	Env config.Env
	// CheckProject, if set, fails if no program may be started for the project at dir.
	CheckProject func(dir string) error

	tools []*declared
}

// declared is a spec.Tool with everything needed to run it.
type declared struct {
	spec.Tool
	sandbox, project string
	host             config.Env
	checkProject     func(dir string) error
	secrets          []spec.Secret
	namespace        *Namespace
}

// Grants returns the grants for specs. A tool whose spec and secrets have not changed since the
// last call keeps its namespace, so that its server and its running calls continue.
func (d *Declared) Grants(specs []spec.Tool, secrets []spec.Secret) (grants []Grant) {
	old := d.tools
	d.tools = nil
	for _, tool := range specs {
		t := &declared{Tool: tool, sandbox: d.Sandbox, project: d.Project, host: d.Env, checkProject: d.CheckProject}
		t.secrets = slices.DeleteFunc(slices.Clone(secrets), func(s spec.Secret) bool { return !slices.Contains(tool.Rules.Secrets, s.Name) })
		slices.SortFunc(t.secrets, func(a, b spec.Secret) int { return strings.Compare(a.Name, b.Name) })
		if at := slices.IndexFunc(old, t.equals); at >= 0 {
			t = old[at]
		} else {
			t.namespace = t.open()
		}
		d.tools, grants = append(d.tools, t), append(grants, Grant{t.namespace, tool.Rules})
	}
	return grants
}

func (t *declared) equals(other *declared) bool {
	return t.project == other.project && reflect.DeepEqual(t.Tool, other.Tool) &&
		slices.EqualFunc(t.secrets, other.secrets, func(a, b spec.Secret) bool { return reflect.DeepEqual(a, b) })
}

func (t *declared) open() *Namespace {
	ns := &Namespace{Name: t.Name}
	ns.Summary, ns.Help, _ = strings.Cut(strings.TrimSpace(t.Description), "\n")
	switch t.Kind() {
	case "mcp":
		server := newServer(t)
		ns.Summary, ns.Discover, ns.Close = cmp.Or(ns.Summary, "An MCP server"), server.discover, server.close
	case "http":
		endpoint := newEndpoint(t)
		ns.Summary, ns.Actions, ns.Close = cmp.Or(ns.Summary, "An HTTP API"), endpoint.actions(), endpoint.client.CloseIdleConnections
	default:
		ns.Summary, ns.Actions = cmp.Or(ns.Summary, "A command"), []Action{{Run: t.runCommand, verbatim: true, input: t.Stdin}}
	}
	if ns.unusable = t.checkSecrets(); ns.unusable != nil && t.MCP {
		ns.Discover = func(context.Context) ([]Action, error) { return nil, ns.unusable }
	}
	return ns
}

func (t *declared) checkSecrets() error {
	for _, name := range t.Rules.Secrets {
		secret, err := findSecret(t.secrets, name)
		if err == nil && t.URL != "" {
			err = CheckSecret(t.Tool, secret)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fill returns the sorted pairs of a table, with secrets substituted into their values.
func (t *declared) fill(table map[string]string) (pairs [][2]string) {
	var names []string
	for _, secret := range t.secrets {
		names = append(names, "${"+secret.Name+"}", secret.Value)
	}
	replacer := strings.NewReplacer(append(names, "${"+spec.ProjectVariable+"}", t.project)...)
	for _, key := range slices.Sorted(maps.Keys(table)) {
		pairs = append(pairs, [2]string{key, replacer.Replace(table[key])})
	}
	return pairs
}
