// Package secrets keeps the credentials that a guest may use but never hold:
// a store of named values, and an issuer of short-lived AWS keys.
package secrets

import (
	"time"
)

// Where a secret's value comes from.
const (
	Stored      = "stored"
	FromEnv     = "env"
	FromCommand = "command"
)

// Entry describes a secret without its value. Its JSON is for scripts.
type Entry struct {
	Name string `json:"name"`
	// Hosts are the HOST[:PORT] patterns that the value may be sent to.
	Hosts []string `json:"hosts"`
	// InQuery lets the value go into query strings as well as headers.
	InQuery bool `json:"in_query,omitempty"`
	// Source is Stored, FromEnv with Variable, or FromCommand with Command.
	Source   string    `json:"source"`
	Variable string    `json:"variable,omitempty"`
	Command  string    `json:"command,omitempty"`
	Updated  time.Time `json:"updated"`
}
