package browser

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/tools"
)

type fillArgs struct {
	Name    string `json:"name" is:"required,positional" help:"of the secret"`
	Element int    `json:"element" is:"required" help:"the field's number in the page's text"`
	leaseArgs
}

// askedFillArgs are the arguments of a fill that the user must approve. An element's number means
// nothing to the user, so the arguments also name the field, and are checked after approval.
type askedFillArgs struct {
	fillArgs
	Origin string `json:"origin" is:"required" help:"of the field's page or frame, as in https://example.com"`
	Field  string `json:"field" is:"required" help:"its role and label in the page's text, as in 'password \"Your PIN\"'"`
}

// fillAction returns `secret fill`, with the arguments that the grant calls for.
func (ls *Leases) fillAction(context.Context) ([]tools.Action, error) {
	const name, summary = "fill", "Type a secret into a field of a leased browser"
	fill := tools.Define(name, summary, func(ctx context.Context, call *tools.Call, args fillArgs) (tools.Result, error) {
		return ls.fill(ctx, call, args, func(*chromium.Browser) error { return nil })
	})
	for _, pattern := range ls.granted().Rules.Ask {
		if asks, _ := path.Match(pattern, name); asks {
			fill = tools.Define(name, summary, func(ctx context.Context, call *tools.Call, args askedFillArgs) (tools.Result, error) {
				return ls.fill(ctx, call, args.fillArgs, args.check)
			})
		}
	}
	fill.Help = "The field must be in a page or a frame of one of the secret's hosts. `tools browser list` names the\n" +
		"secrets that were granted for this. The sandbox's other secrets go only into password fields."
	return []tools.Action{fill}, nil
}

func (args askedFillArgs) check(b *chromium.Browser) error {
	site, field, err := b.Field(args.Element)
	if err != nil || site == args.Origin && field == args.Field {
		return err
	}
	err = fmt.Errorf("%s %w: element %d is not what the user approved", args.Name, chromium.ErrForeign, args.Element)
	return hint.With(err, "its --origin is %q, and its --field %q", site, field)
}

func (ls *Leases) fill(ctx context.Context, call *tools.Call, args fillArgs, check func(*chromium.Browser) error) (result tools.Result, err error) {
	secret, err := call.Secret(args.Name)
	if err != nil {
		return result, err
	}
	// A token that was given for headers must not end up in the title of a post.
	isForHeaders := !slices.Contains(ls.granted().Rules.Secrets, args.Name)
	err = ls.act(ctx, call, args.Lease, &result, func(ctx context.Context, b *chromium.Browser) error {
		if err := check(b); err != nil {
			return err
		}
		return b.Fill(ctx, args.Element, secret, isForHeaders)
	})
	if errors.Is(err, chromium.ErrForeign) {
		return result, tools.WithExit(err, tools.ExitRefused)
	}
	if err == nil {
		result.Notes += fmt.Sprintf("filled element %d with %s\n", args.Element, args.Name)
	}
	return result, err
}
