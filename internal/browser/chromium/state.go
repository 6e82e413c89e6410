package chromium

import (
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
	maxStorage     = 32 << 20
	maxHeld        = 64
	restoreTimeout = 2 * time.Minute
)

// State is what makes a browser signed in. Identities are stored in this form.
type State struct {
	Cookies []devtools.Cookie `json:"cookies"`
	// Storage is the local storage of each origin.
	Storage map[string]Items `json:"local_storage"`
	// Filled is the secrets that pages were given, and so may show to a later lease.
	Filled []string `json:"filled,omitempty"`
}

// Items is keys and values, each as a string of JSON: a script's strings need not be Unicode.
type Items [][2]string

// storage gives an origin its items just before its first page loads. That
// takes a process for each, and so would make a start slow if done for all.
type storage struct {
	// unopened has the items of the origins that no page has been loaded from.
	unopened map[string]Items
	// held has the requests that wait for their origin's items.
	held   map[string][]devtools.Request
	opened map[string]bool
}

func newStorage(saved map[string]Items) storage {
	return storage{unopened: maps.Clone(saved), held: map[string][]devtools.Request{}, opened: map[string]bool{}}
}

// setCookies tries them one by one if it must, since one that Chromium no longer takes fails them all.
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

func (b *Browser) navigated(_ devtools.Session, event devtools.Frames) {
	b.mu.Lock()
	defer b.mu.Unlock()
	site := origin(event.Frame.URL)
	if _, isUnopened := b.storage.unopened[site]; site != "" && !isUnopened && len(b.storage.opened) < maxOrigins {
		b.storage.opened[site] = true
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

// blankPage names an icon, or the origin's server would be asked for one. The rest is for WarmUp.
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

// restore leaves an origin unopened if it fails, so that State keeps its items as they were.
func (b *Browser) restore(site string, items Items) {
	ctx, cancel := context.WithTimeout(context.Background(), restoreTimeout)
	defer cancel()
	err := b.visit(ctx, []string{site}, func(t *target, _ string) error {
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

// visit calls do on a blank page of each origin, in a tab that is not the agent's. No server is asked.
func (b *Browser) visit(ctx context.Context, sites []string, do func(t *target, site string) error) error {
	if len(sites) == 0 {
		return nil
	}
	created, err := devtools.CreateTarget.Call(ctx, b.root, devtools.NewTarget{URL: ownTab, Background: true, Hidden: true})
	if _, refused := errors.AsType[*devtools.Refusal](err); refused {
		// Chromium hides a tab only while another is open.
		created, err = devtools.CreateTarget.Call(ctx, b.root, devtools.NewTarget{URL: ownTab})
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
	for _, site := range sites {
		switch went, err := devtools.Navigate.Call(ctx, t.Session, devtools.Address{URL: site + b.blankPath}); {
		case err != nil:
			return err
		case went.ErrorText != "":
			return fmt.Errorf("%w: %.60q", ErrUnreachable, went.ErrorText)
		}
		if err := do(t, site); err != nil {
			return err
		}
	}
	return nil
}

// State returns the cookies and the local storage as they are now.
func (b *Browser) State(ctx context.Context) (State, error) {
	b.mu.Lock()
	state := State{Storage: map[string]Items{}, Filled: slices.Clone(b.filled)}
	maps.Copy(state.Storage, b.storage.unopened)
	opened := slices.Sorted(maps.Keys(b.storage.opened))
	b.mu.Unlock()
	size := 0
	for _, items := range state.Storage {
		size += items.size()
	}
	err := b.visit(ctx, opened, func(t *target, site string) error {
		items, err := getItems.inFrame(ctx, t.Session, t.frame, devtools.None{})
		if size += items.size(); size > maxStorage {
			return fmt.Errorf("the sites' local storage is larger than %d MiB", maxStorage>>20)
		}
		if len(items) > 0 {
			state.Storage[site] = items
		}
		return err
	})
	if err != nil {
		return State{}, err
	}
	jar, err := devtools.GetCookies.Call(ctx, b.root, devtools.None{})
	state.Cookies = append(slices.Clone(b.session), jar.Cookies...) // of two that are alike, the later counts
	return state, err
}

// WaitUntilClosed returns once a person has closed the last tab. Chromium then
// deletes the session's cookies, so it keeps the last sight of them for State.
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

// Sites returns the hosts that s has something of, in order.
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

// WarmUp uses a page as a lease would, so that a template has all that in its
// RAM. It asks no server, and leaves no page open.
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
