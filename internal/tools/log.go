package tools

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/ui"
)

// LogVersion is the format of an Event.
const LogVersion = 1

const (
	// maxLogged is the most of a call's arguments that the log takes.
	maxLogged = 8 << 10
	// maxRefusals are logged in a minute, or they could push all else out of the log.
	maxRefusals = 30
)

// Event is one line of the log.
type Event struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Verdict Verdict   `json:"verdict"`
	// Summary has the arguments only in the events that open a call: Refused, Asked and Started.
	Summary
	// Digest is the SHA-256 of arguments that were too long, and of which Args is the beginning.
	Digest  string  `json:"args_sha256,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Exit    *int    `json:"exit,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	// Skipped counts the refusals before this event that were not logged.
	Skipped int `json:"skipped,omitempty"`
}

// Summary says what a call is. Its text is the guest's.
type Summary struct {
	ID     string `json:"id"`
	Tool   string `json:"tool,omitempty"`
	Action string `json:"action,omitempty"`
	// Args is an object for an action, and else an array of words.
	Args json.RawMessage `json:"args,omitempty"`
}

// Verdict is what has become of a call.
type Verdict string

// The verdicts. A call is Refused; or else it may be Asked and then get one of
// the next four, and unless that stops it is Started and Ended. A request
// for a secret is Started before it is Asked.
const (
	Refused   Verdict = "refused"
	Asked     Verdict = "asked"
	Approved  Verdict = "approved"
	Rejected  Verdict = "rejected"
	Expired   Verdict = "expired"
	Withdrawn Verdict = "withdrawn"
	Started   Verdict = "started"
	Ended     Verdict = "ended"
)

func (c *call) summary() Summary {
	if c.args == nil {
		return Summary{ID: c.id, Args: encode(c.Words)}
	}
	return Summary{c.id, c.grant.Namespace.Name, c.action.Name, c.args}
}

func (c *call) log(e Event) error {
	e.Version, e.Time, e.Summary = LogVersion, time.Now().UTC().Truncate(time.Millisecond), c.summary()
	switch {
	case e.Verdict != Refused && e.Verdict != Asked && e.Verdict != Started:
		e.Args = nil
	case len(e.Args) > maxLogged:
		e.Digest, e.Args = fmt.Sprintf("%x", sha256.Sum256(e.Args)), encode(strings.ToValidUTF8(string(e.Args[:maxLogged]), ""))
	}
	e.Reason = fmt.Sprintf("%.512s", c.masker.maskText(ui.Clean(e.Reason)))
	c.mu.Lock()
	defer c.mu.Unlock()
	e.Skipped, c.unlogged = c.unlogged, 0
	_, err := c.Log.Write(append(encode(e), '\n'))
	return err
}

func (c *call) logRefusal(why error) {
	c.mu.Lock()
	skip := c.refusals.take(time.Now(), maxRefusals, time.Minute) > 0
	if skip {
		c.unlogged++
	}
	c.mu.Unlock()
	if !skip {
		_ = c.log(Event{Verdict: Refused, Reason: why.Error()}) // nothing has been done that needs a record
	}
}
