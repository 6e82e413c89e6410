package chromium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/browser/devtools"
)

const (
	maxOrigins = 256
	// maxStorage bounds the local storage of all origins together.
	maxStorage = 32 << 20
	maxHeld    = 64
	// restoreTimeout is long, since a page that loads without its items may sign the user out.
	restoreTimeout = 15 * time.Minute
)

// State is what makes a browser signed in. Identities are stored in this form.
type State struct {
	Cookies []devtools.Cookie `json:"cookies"`
	// Storage is the local storage of each origin.
	Storage map[string]Items `json:"local_storage"`
	// Filled lists the secret values that pages were given, and so may show to a later lease.
	Filled []string `json:"filled,omitempty"`
	// FilledHosts has the hosts of each of those secrets.
	FilledHosts []Hosts `json:"filled_hosts,omitempty"`
	// Unread lists the origins whose storage could not be read, and so is unchanged since it was loaded.
	Unread []string `json:"-"`
}

// Items holds keys and values. Each is a JSON string literal, since a script's strings need not be
// valid Unicode.
type Items [][2]string

// storage restores an origin's local storage just before its first page loads. Restoring takes a
// process for each origin, so doing all of them at once would make a start slow.
type storage struct {
	// unopened is the part of loaded whose origins have not yet served a page.
	loaded, unopened map[string]Items
	// held has the requests that wait for their origin's items.
	held   map[string][]devtools.Request
	opened map[string]bool
}

func newStorage(saved map[string]Items) storage {
	return storage{loaded: saved, unopened: maps.Clone(saved), held: map[string][]devtools.Request{}, opened: map[string]bool{}}
}

// setCookies sets all the cookies that it can. One cookie that Chromium rejects fails the whole
// call, so a failed list is split in half and tried again.
func (b *Browser) setCookies(ctx context.Context, cookies []devtools.Cookie) error {
	if len(cookies) == 0 {
		return nil
	}
	err := devtools.SetCookies.Do(ctx, b.root, devtools.Cookies{Cookies: cookies})
	if _, refused := errors.AsType[*devtools.Refusal](err); !refused {
		return err
	}
	if half := len(cookies) / 2; half > 0 {
		return errors.Join(b.setCookies(ctx, cookies[:half]), b.setCookies(ctx, cookies[half:]))
	}
	return nil
}

func (s *storage) open(site string) {
	if _, isUnopened := s.unopened[site]; site != "" && !isUnopened && len(s.opened) < maxOrigins {
		s.opened[site] = true
	}
}

func (b *Browser) requestPaused(_ devtools.Session, paused devtools.PausedRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	request, site := devtools.Request{ID: paused.RequestID}, origin(paused.Request.URL)
	items, isUnopened := b.storage.unopened[site]
	switch held := b.storage.held[site]; {
	case paused.Request.URL == site+b.blankPath:
		devtools.FulfillRequest.Send(b.root, devtools.Response{
			Request: request, Status: 200, Headers: []devtools.Header{{Name: "Content-Type", Value: "text/html"}}, Body: []byte(blankPage),
		})
	case isUnopened && len(held) < maxHeld:
		if b.storage.held[site] = append(held, request); len(held) == 0 {
			go b.restore(site, items)
		}
	default:
		devtools.ContinueRequest.Send(b.root, request)
	}
}

// blankPage names an icon, so that the origin's server is not asked for one. Its content is for WarmUp.
const blankPage = `<!doctype html><link rel=icon href="data:,"><h1>Blank</h1><p>A <a href=#>link</a>. <input> <button>OK</button>`

const (
	setItems script[Items, bool] = `function (items) {
		for (const [key, value] of items) localStorage.setItem(JSON.parse(key), JSON.parse(value));
		return true;
	}`
	getItems script[devtools.None, Items] = `function () {
		const keys = Array.from({length: localStorage.length}, (_, i) => localStorage.key(i));
		return keys.sort().map(key => [JSON.stringify(key), JSON.stringify(localStorage.getItem(key))]);
	}`
)

// restore loads an origin's items. If that fails the origin stays unopened, so that State keeps
// its saved items.
func (b *Browser) restore(site string, items Items) {
	ctx, cancel := context.WithTimeout(context.Background(), restoreTimeout)
	defer cancel()
	err := b.visit(ctx, []string{site}, func(ctx context.Context, t *target, _ string) error {
		_, err := setItems.inFrame(ctx, t.Session, t.frame, items)
		return err
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		delete(b.storage.unopened, site)
		b.storage.opened[site] = true
	} else {
		b.note("the local storage of %s could not be loaded: %v", site, err)
	}
	for _, request := range b.storage.held[site] {
		devtools.ContinueRequest.Send(b.root, request)
	}
	delete(b.storage.held, site)
}

// visit calls do on a blank page of each origin, in a tab that the agent does not see. No server is contacted.
func (b *Browser) visit(ctx context.Context, sites []string, do func(ctx context.Context, t *target, site string) error) error {
	if len(sites) == 0 {
		return nil
	}
	created, err := devtools.CreateTarget.Call(ctx, b.root, devtools.NewTarget{URL: internalTab, Background: true, Hidden: true})
	if _, refused := errors.AsType[*devtools.Refusal](err); refused {
		// Chromium hides a tab only while another is open.
		created, err = devtools.CreateTarget.Call(ctx, b.root, devtools.NewTarget{URL: internalTab})
	}
	if err != nil {
		return err
	}
	defer devtools.CloseTarget.Send(b.root, created)
	attached, err := devtools.AttachToTarget.Call(ctx, b.root, devtools.Attach{Target: created, Flatten: true})
	if err != nil {
		return err
	}
	t := &target{Session: devtools.Session{Conn: b.root.Conn, ID: attached.SessionID}, frame: created.ID}
	devtools.EnableNetwork.Send(t.Session, devtools.None{})
	devtools.BypassServiceWorker.Send(t.Session, devtools.Bypass{Bypass: true})
	if err := t.awaitStart(ctx); err != nil {
		return err
	}
	visitOne := func(site string) error {
		ctx, cancel := withThreeQuarters(ctx)
		defer cancel()
		switch went, err := devtools.Navigate.Call(ctx, t.Session, devtools.Address{URL: site + b.blankPath}); {
		case err != nil:
			return err
		case went.ErrorText != "":
			return fmt.Errorf("%w: %.60q", ErrUnreachable, went.ErrorText)
		}
		return do(ctx, t, site)
	}
	for _, site := range sites {
		if err := visitOne(site); err != nil {
			return err
		}
	}
	return nil
}

// withThreeQuarters leaves a quarter of ctx's time for what follows a step that hangs.
func withThreeQuarters(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)*3/4)
	}
	return context.WithCancel(ctx)
}

// State returns the cookies and the local storage as they are now.
func (b *Browser) State(ctx context.Context) (State, error) {
	state := State{Filled: slices.Clone(b.filled), FilledHosts: slices.Clone(b.filledHosts)}
	state.Storage, state.Unread = b.readStorage(ctx)
	jar, err := devtools.GetCookies.Call(ctx, b.root, devtools.None{})
	state.Cookies = append(slices.Clone(b.session), jar.Cookies...) // the later of two duplicates wins
	return state, err
}

// readStorage reads the local storage of each opened origin. One origin that fails, is too large
// or hangs does not affect the others.
func (b *Browser) readStorage(ctx context.Context) (all map[string]Items, unread []string) {
	ctx, cancel := withThreeQuarters(ctx)
	defer cancel()
	b.mu.Lock()
	left := slices.Sorted(maps.Keys(b.storage.opened))
	b.mu.Unlock()
	all, size := map[string]Items{}, 0
	for site, items := range b.storage.loaded {
		all[site], size = items, size+items.size()
	}
	read := func(ctx context.Context, t *target, site string) error {
		items, err := getItems.inFrame(ctx, t.Session, t.frame, devtools.None{})
		growth := items.size() - all[site].size()
		if err != nil || size+growth > maxStorage {
			return cmp.Or(err, devtools.ErrTooLarge)
		}
		if all[site] = items; len(items) == 0 {
			delete(all, site)
		}
		size, left = size+growth, left[1:]
		return nil
	}
	for ctx.Err() == nil && b.visit(ctx, left, read) != nil {
		unread, left = append(unread, left[0]), left[1:]
	}
	return all, append(unread, left...)
}

// WaitUntilClosed returns once a person has closed the last tab. Chromium then deletes the session
// cookies, so WaitUntilClosed keeps the latest copy of them for State.
func (b *Browser) WaitUntilClosed(ctx context.Context) error {
	for seen := []devtools.Cookie(nil); ; {
		jar, err := devtools.GetCookies.Call(ctx, b.root, devtools.None{})
		if err != nil {
			return err
		}
		if len(b.openTabs()) == 0 {
			b.session = slices.DeleteFunc(seen, func(c devtools.Cookie) bool { return c.Expires > 0 })
			return nil
		}
		seen = jar.Cookies
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func (items Items) size() (size int) {
	for _, item := range items {
		size += len(item[0]) + len(item[1]) + len(`["",""],`)
	}
	return size
}

// Sites returns the hosts for which s has cookies or local storage, sorted.
func (s State) Sites() []string {
	hosts := map[string]bool{}
	for _, cookie := range s.Cookies {
		hosts[strings.TrimPrefix(cookie.Domain, ".")] = true
	}
	for site := range s.Storage {
		if target, _ := hostOf(site); target.Host() != "" {
			hosts[target.Host()] = true
		}
	}
	return slices.Sorted(maps.Keys(hosts))
}

// Caveat says what s lacks, as the end of a sentence about saving it.
func (s State) Caveat() string {
	if len(s.Unread) == 0 {
		return ""
	}
	sites := s.Unread[0]
	if more := len(s.Unread) - 1; more > 0 {
		sites += fmt.Sprintf(" and %d more", more)
	}
	return ", but for the local storage of " + clean(sites) + ", which could not be read and is as it was"
}

// WarmUp uses a page as a lease would, so that a template has the code for that in its RAM. It
// contacts no server, and leaves no page open.
func (b *Browser) WarmUp(ctx context.Context) error {
	if err := b.Navigate(ctx, "https://warm.invalid"+b.blankPath); err != nil {
		return err
	}
	if _, err := b.Screenshot(ctx); err != nil {
		return err
	}
	if _, err := b.State(ctx); err != nil {
		return err
	}
	return b.CloseTabs(ctx)
}
