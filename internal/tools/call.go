package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// discoverTimeout leaves time for a server that downloads itself on first use.
const discoverTimeout = 2 * time.Minute

// Request is one run of the guest's command.
type Request struct {
	Words []string
	// Input, if set, reads the command's standard input. Note prints on its standard error at once;
	// Note may block, and may still be running when the reply is ready.
	Input Input
	Note  func(text string)
}

// Reply is what the guest's command prints and writes, and its exit status. Secrets in it are masked.
type Reply struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Files  []File `json:"files,omitempty"`
	Exit   int    `json:"exit"`
}

// Run answers a request. A call ends with ctx, unless it was made with --async.
func (b *Broker) Run(ctx context.Context, req Request) Reply {
	if req.Input == nil {
		req.Input = func() ([]byte, error) { return nil, nil }
	}
	if req.Note == nil {
		req.Note = func(string) {}
	}
	c := &call{Broker: b, Request: req, id: newID()}
	reply, err := c.dispatch(ctx)
	if err != nil {
		c.logRefusal(err)
		return b.refusal(err)
	}
	return reply
}

// discoveryError is an error from Namespace.Discover, which may quote a server.
type discoveryError struct{ error }

func (e discoveryError) Unwrap() error { return e.error }

// refusal turns err into a reply, and masks it only if it may quote a server. Other refusals quote
// the guest and are not rate-limited, so asterisks in them would confirm any number of guesses.
func (b *Broker) refusal(err error) Reply {
	if _, ok := errors.AsType[discoveryError](err); ok {
		return b.masker.reply(Result{}, err, 0)
	}
	return new(masker).reply(Result{}, err, 0)
}

// call is the state of a Request.
type call struct {
	*Broker
	Request
	offer
	invocation
	id string
	// verb is the word that Rules match: the action, or a host command's first word.
	verb string
}

// offer is an action, and the grant that it comes with.
type offer struct {
	grant  Grant
	action Action
}

// dispatch parses, checks and runs a call. It returns an error only if nothing was started.
func (c *call) dispatch(ctx context.Context) (Reply, error) {
	words, async := c.Words, false
	if len(words) > 0 && words[0] == "--async" {
		words, async = words[1:], true
	}
	if len(words) == 0 || isHelp(words[0]) || words[0] == "help" || words[0] == "--json" {
		return c.helpReply(ctx, words)
	}
	offers, err := c.offers(ctx, words[0])
	if err != nil {
		return Reply{}, err
	}
	name, rest := words[0], words[1:]
	switch {
	case len(offers) == 1 && offers[0].action.verbatim:
		c.offer = offers[0]
	case len(rest) == 0 || isHelp(rest[0]):
		return c.helpReply(ctx, words)
	default:
		if c.offer, err = choose(offers, name, rest[0]); err != nil {
			return Reply{}, err
		}
		if rest = rest[1:]; !c.grant.Allows(c.action.Name) {
			return Reply{}, notGranted(name, c.action.Name)
		}
		c.verb = c.action.Name
	}
	if c.invocation, err = c.action.parse(rest, c.Input); err != nil {
		return Reply{}, WithExit(hint.With(err, "see `tools %s --help`", c.name()), ExitUsage)
	}
	if c.wantsHelp {
		return c.masker.reply(Result{Text: c.help()}, nil, defaultMaxOutput), nil
	}
	if c.action.verbatim {
		if c.verb = append(c.argv(), "")[0]; !c.grant.Allows(c.verb) {
			return Reply{}, notGranted(name, c.verb)
		}
	}
	if c.action.validate != nil {
		if err := c.action.validate(c.args); err != nil {
			return Reply{}, WithExit(err, ExitUsage)
		}
	}
	if err := c.grant.Namespace.unusable; err != nil {
		return Reply{}, err
	}
	if c.grant.Namespace.Name == asyncName {
		return c.answerJobs(ctx), nil
	}
	return c.begin(ctx, async || c.async)
}

func notGranted(name, verb string) error {
	return fail(ExitRefused, "`tools "+name+" --help` shows what is; only the user can grant more", "%s %.60q is not granted", name, verb)
}

func isHelp(word string) bool { return word == "--help" || word == "-h" }

func (c *call) argv() (words []string) {
	_ = json.Unmarshal(c.args, &words) // parseVerbatim made it
	return words
}

func (o offer) name() string { return strings.TrimSpace(o.grant.Namespace.Name + " " + o.action.Name) }

// offers returns the actions of the namespaces with a name, granted or not.
func (b *Broker) offers(ctx context.Context, name string) (offers []offer, _ error) {
	var names []string
	for _, g := range b.granted() {
		if names = append(names, g.Namespace.Name); g.Namespace.Name != name {
			continue
		}
		actions, err := b.actions(ctx, g.Namespace)
		if err != nil {
			return nil, err
		}
		for _, action := range actions {
			offers = append(offers, offer{g, action})
		}
	}
	if !slices.Contains(names, name) {
		return nil, fail(ExitUnknown, "`tools --help` lists what this sandbox was granted", "there is no tool %.60q%s", name, didYouMean(name, names))
	}
	return offers, nil
}

func (b *Broker) actions(ctx context.Context, ns *Namespace) ([]Action, error) {
	if ns.Discover == nil {
		return ns.Actions, nil
	}
	ctx, leave, err := b.enter(ctx, ns)
	if err != nil {
		return nil, err
	}
	defer leave()
	ctx, cancel := context.WithTimeout(ctx, discoverTimeout)
	defer cancel()
	actions, err := ns.Discover(ctx)
	if err != nil {
		return nil, discoveryError{err}
	}
	return actions, nil
}

func choose(offers []offer, namespace, action string) (offer, error) {
	var names []string
	for _, o := range offers {
		if o.action.Name == action {
			return o, nil
		}
		if o.grant.Allows(o.action.Name) {
			names = append(names, o.action.Name)
		}
	}
	return offer{}, fail(ExitUnknown, "`tools "+namespace+" --help` lists them", "%s has no action %.60q%s", namespace, action, didYouMean(action, names))
}

func (c *call) begin(ctx context.Context, async bool) (Reply, error) {
	if c.async = async; async {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, leave, err := c.enter(ctx, c.grant.Namespace)
	if err != nil {
		return Reply{}, err
	}
	done, err := c.admit(c.grant)
	if err != nil {
		leave()
		return Reply{}, err
	}
	end := func() { done(); leave() }
	if !async {
		defer end()
		return c.execute(ctx), nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	finish, err := c.jobs.add(c.id, c.name(), cancel)
	if err != nil {
		end()
		return Reply{}, WithExit(fmt.Errorf("the host cannot keep the call's result: %w", err), ExitBroken)
	}
	notes := "`tools async wait " + c.id + "` prints the result\n"
	if c.needsApproval() || c.action.alwaysMayAsk {
		notes = c.approvalNotice() + notes
	}
	c.Note = func(string) {}
	go func() {
		defer end()
		finish(c.execute(ctx))
	}()
	return Reply{Stdout: []byte(c.id + "\n"), Stderr: []byte(notes)}, nil
}

// needsApproval reports whether the user must approve the call. If any verb needs approval then so
// does a leading flag, since that verb may follow the flag.
func (c *call) needsApproval() bool {
	return c.grant.Asks(c.verb) || len(c.grant.Ask) > 0 && strings.HasPrefix(c.verb, "-")
}

func (c *call) execute(ctx context.Context) Reply {
	limit := cmp.Or(c.grant.MaxOutput, defaultMaxOutput)
	if c.needsApproval() {
		if err := c.ask(ctx, nil); err != nil {
			return c.masker.reply(Result{}, err, limit)
		}
	}
	// Log first, so that a kill cannot leave a call without a record.
	if err := c.log(Event{Verdict: Started}); err != nil {
		return c.masker.reply(Result{}, fail(ExitBroken, "tell the user", "the host cannot log the call, and so has not made it: %w", err), limit)
	}
	timeout, next := cmp.Or(c.grant.Timeout, defaultTimeout), checkFirst
	if c.grant.Timeout == 0 && c.async {
		timeout = defaultAsyncTimeout
	} else if c.grant.Timeout == 0 {
		next += "; with --async it has " + formatDuration(defaultAsyncTimeout)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fail(ExitTimeout, next, "%s was stopped after %s", c.name(), formatDuration(timeout)))
	defer cancel()
	started := time.Now()
	result, err := c.action.Run(ctx, &Call{
		Args:   c.args,
		Secret: func(name string) (spec.Secret, error) { return c.secret(name, c.grant.ToolRules) },
		id:     c.id, input: c.input, out: c.out, limit: limit, ask: c.ask,
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if result.File != nil && c.out != "" {
		if result.files = []File{{c.out, result.File}}; c.out != "-" {
			result.Notes += "saved " + c.out + "\n"
		}
	}
	reply := c.masker.reply(result, err, limit)
	ended := Event{Verdict: Ended, Exit: &reply.Exit, Duration: time.Since(started).Milliseconds()}
	if err != nil {
		ended.Reason = err.Error()
	}
	_ = c.log(ended) // the call has been made, so return its result even if logging fails
	return reply
}
