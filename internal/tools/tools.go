// Package tools runs on the host what a guest asks for with its `tools`
// command, so that the guest holds no token, cookie or password. It knows
// nothing of VMs.
//
// `tools NAMESPACE ACTION ARGS...` names an Action of a Namespace. The guest's command only passes
// its words on. The Broker parses them, checks the Rules of the Grant, waits for the user's
// approval if the Rules require it, runs the action within its limits, masks the secrets in its
// Result, and writes the log. An action does none of that itself, and is given only arguments that
// fit its Params.
package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// Namespace is a set of actions under one name.
//
// Several namespaces may have the same name, as "secret" does. The guest sees them as one, with
// the Summary of the first and the actions of all, each under its own Grant.
type Namespace struct {
	Name string
	// Summary is one line for `tools --help`, and Help is what else an agent
	// should know before it uses the actions.
	Summary, Help string
	Actions       []Action
	// Discover, if set, takes the place of Actions. It is called for each call.
	Discover func(context.Context) ([]Action, error)
	// Close, if set, is called once, when the sandbox stops or is suspended, or the namespace is no
	// longer granted. The namespace's calls have been cancelled and have returned by then. Close
	// should take seconds at most. It is not called after `kill -9`, so nothing may depend on it
	// alone.
	Close func()

	// unusable, if set, refuses every call, so that the user is not asked to approve one that cannot work.
	unusable error
}

// Action is one operation that a guest can request. Define makes one.
type Action struct {
	Name          string
	Summary, Help string
	Params        []Param
	// Open accepts arguments that Params does not name, if they are given as JSON.
	Open bool
	// Saves, if set, is where Result.File goes unless the guest gives --out,
	// such as "screenshot.png".
	Saves string
	// Run is called on a goroutine of its own, so calls may overlap. It must
	// return soon after ctx ends, which it does at the time limit, when the
	// caller hangs up, and when the sandbox stops. An error is shown to the
	// guest, masked, with its hint, and is ExitFailed unless made by WithExit.
	Run func(ctx context.Context, call *Call) (Result, error)

	// verbatim marks a host command: the only action of its namespace, whose
	// arguments are a list of words. With input, it takes standard input too.
	verbatim, input bool
	// needsArgs marks an action that has no required argument, but would do harm if run with none.
	needsArgs bool
	// validate, if set, refuses arguments that fit Params but cannot work, before the user is asked to
	// approve them.
	validate func(json.RawMessage) error
	// schema is the one that an MCP server has declared, which Params only approximate.
	schema json.RawMessage
	// anyFile gives --out to an action that names its own files.
	anyFile bool
	// alwaysMayAsk marks an action that may wait for the user whatever the Rules say.
	alwaysMayAsk bool
}

// Grant lets a sandbox use a namespace.
type Grant struct {
	// Namespace is compared by address: one that is granted again stays open.
	Namespace *Namespace
	spec.ToolRules
}

// The limits that hold unless Rules set others.
const (
	defaultTimeout      = 5 * time.Minute
	defaultAsyncTimeout = time.Hour
	defaultAskTimeout   = 10 * time.Minute
	defaultMaxOutput    = 1 << 20
	defaultCalls        = 300
	defaultPer          = time.Minute
)

// Call is what an action knows of the call that it serves.
type Call struct {
	// Args is a JSON object with a member for each Param that was given.
	Args json.RawMessage
	// Secret returns a secret that the sandbox has, or that the Rules name. Its
	// error for any other tells the agent how to ask for it. Results have these secrets masked.
	Secret func(name string) (spec.Secret, error)

	id    string
	input []byte
	out   string // of --out
	limit int    // of the output
	ask   func(context.Context, *SecretRequest) error
}

// Result is what the guest's command prints, and how it exits.
type Result struct {
	// Text goes to standard output as it is, so it should end in a newline.
	// Notes goes to standard error.
	Text, Notes string
	Exit        int
	// File, of at most MaxFile bytes, is written by the guest's command, with the rights of its
	// caller; see Action.Saves. A secret is masked only where its bytes appear, so the action must
	// itself cover one that shows in a picture.
	File []byte

	files []File // with names of the action's choice
}

// File is a file that the guest's command writes.
type File struct {
	Path string `json:"path"`
	Data []byte `json:"data"`
}

// MaxFile is the size of the largest Result.File.
const MaxFile = 32 << 20

// The exit statuses of `tools`. A host command's own status is passed on.
const (
	ExitFailed  = 1   // the tool ran, and reports a failure
	ExitUsage   = 2   // wrong arguments
	ExitCut     = 122 // the tool ran and succeeded, but its result is over the limit
	ExitBusy    = 123 // over a limit, so nothing ran: it may work later
	ExitTimeout = 124 // stopped at its time limit, perhaps half done
	ExitBroken  = 125 // the tool could not be reached, or was lost halfway
	ExitRefused = 126 // not granted, rejected, or not approved in time
	ExitUnknown = 127 // no such namespace or action
)

type exitError struct {
	error
	exit int
}

func (e exitError) Unwrap() error { return e.error }

// WithExit returns err with the exit status that it should cause.
func WithExit(err error, exit int) error { return exitError{err, exit} }

// fail returns an error with an exit status, and next as its hint.
func fail(exit int, next, format string, args ...any) error {
	return WithExit(hint.With(fmt.Errorf(format, args...), "%s", next), exit)
}
