// Package secrets keeps the credentials that a guest may use but never hold:
// a store of named values, and an issuer of short-lived AWS keys.
package secrets

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
)

// Where a secret's value comes from.
const (
	Stored      = "stored"
	FromEnv     = "env"
	FromCommand = "command"
)

// Secret describes a secret without its value. Its JSON is for scripts.
type Secret struct {
	Name string `json:"name"`
	// Hosts are the HOST[:PORT] patterns that the value may be sent to.
	Hosts []string `json:"hosts"`
	// Source is Stored, FromEnv with Variable, or FromCommand with Command.
	Source   string    `json:"source"`
	Variable string    `json:"variable,omitempty"`
	Command  string    `json:"command,omitempty"`
	Updated  time.Time `json:"updated"`
}

const maxNameLength = 128

// CheckName says what is wrong with a secret's name, if anything. The name is
// that of a variable in the guest, so it cannot be one that the guest needs.
func CheckName(name string) error {
	if err := CheckVariable(name); err != nil {
		return err
	}
	if isReserved(name) {
		return hint.With(fmt.Errorf("%s cannot name a secret, since programs in the guest need that variable", name),
			"use the name that your client reads, such as GITHUB_TOKEN")
	}
	return nil
}

// CheckVariable says what is wrong with the name of an environment variable,
// if anything. It does not repeat the name, which may be a misplaced value.
func CheckVariable(name string) error {
	isForeign := func(r rune) bool { return r != '_' && !isAlphanumeric(r) }
	if name == "" || len(name) > maxNameLength || isDigit(rune(name[0])) || strings.ContainsFunc(name, isForeign) {
		return hint.With(errors.New("that is not the name of an environment variable"),
			"use up to %d letters, digits and '_', not beginning with a digit, as in GITHUB_TOKEN", maxNameLength)
	}
	return nil
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isAlphanumeric(r rune) bool { return isDigit(r) || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func isReserved(name string) bool {
	names := []string{
		"_", "BASH_ENV", "DISPLAY", "ENV", "HOME", "HOSTNAME", "IFS", "LANG", "LOGNAME", "OLDPWD", "PATH", "PS1", "PWD",
		"SHELL", "TERM", "TMPDIR", "TZ", "USER",
		"AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE",
	}
	prefixes := []string{"AWS_CONTAINER_", "LC_", "LD_", "SANDBOX_", "XDG_"}
	return slices.Contains(names, name) || slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
}
