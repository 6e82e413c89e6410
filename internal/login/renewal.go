package login

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/tailscale/hujson"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/policy"
)

const (
	renewalTimeout   = time.Minute
	writeLockTimeout = 15 * time.Second
	maxAnswer        = 1 << 20
)

// renewal is a token endpoint's answer.
type renewal struct {
	Access           string  `json:"access_token"`
	Refresh          string  `json:"refresh_token"`
	ID               string  `json:"id_token"`
	ExpiresIn        float64 `json:"expires_in"`
	RefreshExpiresIn float64 `json:"refresh_token_expires_in"`

	time  time.Time
	spent string // the refresh token that it was given for
}

// after returns the Unix time in milliseconds at which a lifetime ends, or 0 for none.
func (r renewal) after(seconds float64) int64 {
	if seconds <= 0 {
		return 0
	}
	return r.time.UnixMilli() + int64(min(seconds, 1e9)*1000)
}

// requestRenewal spends a refresh token. It takes no context, since to give up would lose the next one.
func (l Login) requestRenewal(transport http.RoundTripper, old tokens) (renewal, error) {
	k := kinds[l.Name]
	form := map[string]string{"grant_type": "refresh_token", "refresh_token": old.refresh, "client_id": k.clientID}
	if old.scope != "" {
		form["scope"] = old.scope
	}
	body, _ := json.Marshal(form)
	// A redirect would take the token to another server.
	client := http.Client{Transport: transport, Timeout: renewalTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Post(k.tokenURL, "application/json", bytes.NewReader(body))
	if err != nil {
		// An error may quote a malformed answer, and with it a token.
		return renewal{}, fmt.Errorf("the login cannot be renewed, since the host gets no answer from %s", k.tokenURL)
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusBadRequest || reply.StatusCode == http.StatusUnauthorized {
		return renewal{}, l.loggedOut("has a login that has ended")
	}
	r := renewal{time: time.Now(), spent: old.refresh}
	// A flaw in one field must not lose the others.
	_ = json.NewDecoder(io.LimitReader(reply.Body, maxAnswer)).Decode(&r)
	if reply.StatusCode != http.StatusOK || r.Access == "" && r.Refresh == "" {
		return renewal{}, fmt.Errorf("the login cannot be renewed, since %s answers with status %d and no token", k.tokenURL, reply.StatusCode)
	}
	return r, nil
}

// checkWritable comes before a renewal, which ends the login unless it is saved.
func (l Login) checkWritable(data []byte) error {
	if k := kinds[l.Name]; !k.canSave(data) {
		return fmt.Errorf("%s is of an unknown format", k.file)
	}
	f, err := os.OpenFile(l.File, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), durable.CheckRoom(filepath.Dir(l.File), maxAnswer))
}

// canSave tries a renewal on the text of a file.
func (k kind) canSave(data []byte) bool {
	data, err := patch(data, k.changes(renewal{Access: "access", Refresh: "refresh"}))
	t, flaw := k.parse(data)
	return err == nil && flaw == nil && t.access == "access" && t.refresh == "refresh"
}

// save puts r into the file and keeps all else there. A login that the user has since ended or replaced stays so.
func (l Login) save(r renewal) error {
	k := kinds[l.Name]
	ctx, cancel := context.WithTimeout(context.Background(), writeLockTimeout)
	defer cancel()
	// To save matters more than to have the lock.
	if unlock, err := k.lock(ctx, filepath.Dir(l.File)+k.writeLock); err == nil {
		defer unlock()
	}
	now, data, err := l.read()
	if _, isLoggedOut := errors.AsType[policy.Denial](err); isLoggedOut || err == nil && now.refresh != r.spent {
		return nil
	}
	if err != nil {
		return err
	}
	if data, err = patch(data, k.changes(r)); err != nil {
		return fmt.Errorf("the host's %s is of an unknown format", k.file)
	}
	file, err := filepath.EvalSymlinks(l.File)
	if err != nil || durable.WriteFile(file, data, 0o600) == nil {
		return err
	}
	return overwrite(file, data)
}

func patch(data []byte, changes []change) ([]byte, error) {
	value, err := hujson.Parse(data)
	if err != nil {
		return nil, err
	}
	operations, _ := json.Marshal(changes)
	err = value.Patch(operations)
	return value.Pack(), err
}

// overwrite is for a file that cannot be replaced, such as one that is mounted into a container.
func overwrite(file string, data []byte) error {
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Truncate(int64(len(data)))
	}
	return errors.Join(err, f.Sync(), f.Close())
}
