// Package hint attaches the next step to an error, so that the package that
// knows the cause can also name the cure without knowing how it is printed.
package hint

import (
	"errors"
	"fmt"
)

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// With returns err with the next step attached. It returns nil for a nil err.
func With(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return hinted{err, fmt.Sprintf(format, args...)}
}

// Of returns the outermost hint in err's chain, or "".
func Of(err error) string {
	h, _ := errors.AsType[hinted](err)
	return h.hint
}

type detailed struct {
	error
	detail string
}

func (d detailed) Unwrap() error { return d.error }

// WithDetail returns err with lines of evidence attached, such as the end of
// a console, which are shown between the cause and the hint.
func WithDetail(err error, detail string) error {
	if err == nil || detail == "" {
		return err
	}
	return detailed{err, detail}
}

// Detail returns the outermost detail in err's chain, or "".
func Detail(err error) string {
	d, _ := errors.AsType[detailed](err)
	return d.detail
}
