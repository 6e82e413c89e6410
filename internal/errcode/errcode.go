// Package errcode gives errors a stable name that programs can test for. A code
// survives the wire, and is what --json prints for a failure. docs/scripting.md lists them.
package errcode

import (
	"errors"
	"slices"
	"syscall"
)

// Code names a kind of failure. Scripts depend on the values.
type Code string

// The codes.
const (
	Failed        Code = "failed" // any error without a more exact code
	Usage         Code = "usage"
	NotFound      Code = "not_found"
	Exists        Code = "exists"
	Untrusted     Code = "untrusted"
	NeedsRestart  Code = "needs_restart"
	UnappliedWork Code = "unapplied_work"
	Conflict      Code = "conflict"
	MemoryUnsaved Code = "memory_unsaved"
	NotPushed     Code = "not_pushed"
	PortInUse     Code = "port_in_use"
	InstallFailed Code = "install_failed"
	BuildFailed   Code = "build_failed"
	DiskFull      Code = "disk_full"
	Unresponsive  Code = "unresponsive"
	Frozen        Code = "frozen"
	Lost          Code = "connection_lost"
	Timeout       Code = "timeout"
	Interrupted   Code = "interrupted"
	NewerFormat   Code = "newer_format"
	OtherRelease  Code = "other_release"
)

// All lists every code.
var All = []Code{
	Failed, Usage, NotFound, Exists, Untrusted, NeedsRestart, UnappliedWork, Conflict, MemoryUnsaved, NotPushed,
	PortInUse, InstallFailed, BuildFailed, DiskFull, Unresponsive, Frozen, Lost, Timeout, Interrupted, NewerFormat, OtherRelease,
}

type coded struct {
	error
	code Code
}

func (e *coded) Unwrap() error { return e.error }

// New returns an error with this code, for use as a sentinel.
func (c Code) New(message string) error { return c.Wrap(errors.New(message)) }

// Wrap returns err with this code. It returns err itself if that is nil, or if
// the code is unknown, as one from a guest or a later release may be.
func (c Code) Wrap(err error) error {
	if err == nil || !slices.Contains(All, c) {
		return err
	}
	return &coded{err, c}
}

// Of returns the outermost code in err's chain, Failed if there is none, and "" for nil.
func Of(err error) Code {
	switch e, hasCode := errors.AsType[*coded](err); {
	case err == nil:
		return ""
	case hasCode:
		return e.code
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return DiskFull
	default:
		return Failed
	}
}
