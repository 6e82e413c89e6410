// Package login lends a guest the subscription that the user's own harness is logged in to.
//
// The harness's file on the host stays the only place of the tokens. A refresh token works once,
// so a renewal happens under the harness's own locks, and its result goes back into that file.
package login

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// kind is all that is particular to one harness's login.
type kind struct {
	title, logIn string
	// The file is in the folder that variable names, else in homeDir of the home.
	variable, homeDir, file string
	// host takes the access token, and tokenURL the refresh token.
	host, tokenURL, clientID string
	// renewalLocks are held throughout a renewal, and writeLock while the file is changed. Each is appended to the path of its folder.
	renewalLocks []string
	writeLock    string
	lock         locker

	parse func(data []byte) (tokens, error)
	// changes puts a renewal into the file.
	changes func(renewal) []change
}

// kinds are keyed by the name of the secret that stands for the login.
var kinds = map[string]kind{"CLAUDE_LOGIN": claude, "CODEX_LOGIN": codex}

// Names lists the logins.
func Names() []string { return slices.Sorted(maps.Keys(kinds)) }

// Login says where a login is, and what a guest may do with it. It holds no token.
type Login struct {
	Name string `json:"name"`
	File string `json:"file"`
	// Requests are those that get the token, each as "METHOD /path".
	Requests []string `json:"requests"`
}

// Account is what a guest's harness must know of a login. None of it is a credential.
type Account struct {
	ID, Plan string
	// Claims is the middle part of an ID token that has only such facts.
	Claims string
}

type tokens struct {
	access, refresh, scope string
	// expiry is zero if it is not known.
	expiry  time.Time
	account Account
}

// Locate returns where the login of that name, one of Names, is kept in env.
func Locate(env config.Env, name string, requests []string) Login {
	k := kinds[name]
	dir := cmp.Or(env.Get(k.variable), filepath.Join("/", env.Get("HOME"), k.homeDir))
	return Login{Name: name, File: filepath.Join(env.Abs(dir), k.file), Requests: requests}
}

// Secret returns the login as a secret without a value.
func (l Login) Secret() spec.Secret {
	return spec.Secret{Name: l.Name, Hosts: []policy.Pattern{{Name: kinds[l.Name].host}}}
}

// Account fails if the user is not logged in.
func (l Login) Account() (Account, error) {
	t, _, err := l.read()
	return t.account, err
}

// Advice says how to log in.
func (l Login) Advice() string { return "run `" + kinds[l.Name].logIn + "` on the host" }

// read returns errors that a guest may see, so they quote nothing of the file.
func (l Login) read() (tokens, []byte, error) {
	k := kinds[l.Name]
	data, err := os.ReadFile(l.File)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && !errors.Is(err, fs.ErrNotExist) {
		return tokens{}, nil, fmt.Errorf("the host's %s cannot be read: %w", k.file, failure.Err)
	}
	t, flaw := k.parse(data)
	if err == nil && flaw != nil {
		return tokens{}, nil, hint.With(fmt.Errorf("the host's %s is damaged, or of an unknown format", k.file), "%s", l.Advice())
	}
	if !isToken(t.access) {
		return tokens{}, nil, l.loggedOut("has no login in its " + k.file)
	}
	if !isWord(t.account.ID + t.account.Plan) {
		t.account.ID, t.account.Plan = "", ""
	}
	return t, data, nil
}

// loggedOut is a denial, since it is of no use for a guest to try again.
func (l Login) loggedOut(why string) error {
	return policy.Denial{Reason: fmt.Sprintf("%s %s; %s", kinds[l.Name].title, why, l.Advice())}
}

// isToken reports whether text can go into a header.
func isToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// isWord reports whether text can go into a file of any format without quoting.
func isWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !isToken(string(r)) || strings.ContainsRune(`"'\`, r) })
}

// change is an operation of JSON Patch.
type change struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// set gives the key at path a value, unless that is zero: what a renewal does not name stays as it is.
func set[T string | int64](path string, value T) []change {
	if value == *new(T) {
		return nil
	}
	text, _ := json.Marshal(value)
	return []change{{"add", path, text}}
}
