package tools

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/ui"
)

// LogVersion is the format of an Event.
const LogVersion = 1

const (
	// maxLogged is how many bytes of a call's arguments are logged.
	maxLogged = 8 << 10
	// maxAbridged is how many arguments share those bytes when they do not all fit.
	maxAbridged = 64
	// maxRefusals is how many refusals are logged in a minute, so that they cannot flood the log.
	maxRefusals = 30
)

// Event is one line of the log.
type Event struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Verdict Verdict   `json:"verdict"`
	// Summary has the arguments only in the events that open a call: Refused, Asked and Started.
	Summary
	// Digest is the SHA-256 of arguments that were too long, and which Args has abridged.
	Digest   string `json:"args_sha256,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Exit     *int   `json:"exit,omitempty"`
	Duration int64  `json:"duration_ms,omitempty"`
	// Skipped counts the refusals before this event that were not logged.
	Skipped int `json:"skipped,omitempty"`
}

// Summary describes a call. Its text comes from the guest.
type Summary struct {
	ID     string `json:"id"`
	Tool   string `json:"tool,omitempty"`
	Action string `json:"action,omitempty"`
	// Args is an object for an action, and else an array of words.
	Args json.RawMessage `json:"args,omitempty"`
}

// Verdict is what has become of a call.
type Verdict string

// The verdicts. A call is either Refused, or Started and then Ended. One that needs approval is
// first Asked, then Approved, Rejected, Expired or Withdrawn, and starts only if Approved. A
// request for a secret is Started before it is Asked.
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
	e.Summary = c.summary()
	switch {
	case e.Verdict != Refused && e.Verdict != Asked && e.Verdict != Started:
		e.Args = nil
	case len(e.Args) > maxLogged:
		e.Digest, e.Args = fmt.Sprintf("%x", sha256.Sum256(e.Args)), c.action.abridge(e.Args)
	}
	return c.write(e)
}

func (b *Broker) write(e Event) error {
	e.Version, e.Time = LogVersion, time.Now().UTC().Truncate(time.Millisecond)
	e.Reason = fmt.Sprintf("%.512s", b.masker.maskText(ui.Clean(e.Reason)))
	b.mu.Lock()
	defer b.mu.Unlock()
	e.Skipped, b.unlogged = b.unlogged, 0
	_, err := b.Log.Write(append(encode(e), '\n'))
	return err
}

// abridge truncates each argument separately, so that a long one cannot push another out of the log.
func (a Action) abridge(args json.RawMessage) json.RawMessage {
	var values []json.RawMessage
	if json.Unmarshal(args, &values) == nil {
		return encode(cutToFit(values[:min(len(values), maxAbridged)]))
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(args, &members) // parse made it
	var declared, others []string
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if slices.ContainsFunc(a.Params, func(p Param) bool { return p.Name == name }) {
			declared = append(declared, name)
		} else {
			others = append(others, name)
		}
	}
	names := append(declared, others...)[:min(len(members), maxAbridged)]
	for _, name := range names {
		values = append(values, members[name])
	}
	kept := map[string]json.RawMessage{}
	for i, value := range cutToFit(values) {
		// A name that was cut must not take the place of a declared one.
		if name := fmt.Sprintf("%.64s", names[i]); kept[name] == nil {
			kept[name] = value
		}
	}
	return encode(kept)
}

// cutToFit replaces the longest values with prefixes of their text, all of one length, to fit maxLogged.
func cutToFit(values []json.RawMessage) []json.RawMessage {
	room, left := maxLogged, len(values)
	for _, value := range slices.SortedFunc(slices.Values(values), func(a, b json.RawMessage) int { return len(a) - len(b) }) {
		if len(value) <= room/left {
			room, left = room-len(value), left-1
		}
	}
	for i, value := range values {
		if left > 0 && len(value) > room/left {
			values[i] = encode(strings.ToValidUTF8(strings.TrimPrefix(string(value[:room/left]), `"`), "") + "...")
		}
	}
	return values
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
