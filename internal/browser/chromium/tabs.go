package chromium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
)

const (
	blank = "about:blank"
	// internalTab is the URL that tells this package's own tabs from the agent's.
	internalTab = blank + "#sandbox"
	maxURL      = 8 << 10
	// pollInterval is how often a page is asked whether it is ready, and how long it gets
	// to begin a navigation after a click.
	pollInterval = 100 * time.Millisecond
)

// ErrUnreachable reports a page that could not be loaded.
var ErrUnreachable = errors.New("could not open the page")

// origin returns the origin of an http or https URL as a page would spell it, and "" for any other URL.
func origin(address string) string {
	// Drop the path first: Chromium allows things there that Go refuses, such as a lone %.
	scheme, rest, _ := strings.Cut(address, "://")
	if end := strings.IndexAny(rest, `/\?#`); end >= 0 {
		rest = rest[:end]
	}
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || len(u.Host) > 300 {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

// CheckURL accepts only http and https URLs, and none with a text fragment (#:~:).
func CheckURL(address string) error {
	if origin(address) == "" || len(address) > maxURL {
		return hint.With(fmt.Errorf("%.100q is not an http or https URL of at most %d KiB", address, maxURL>>10), "the browser opens no other; write it like https://example.com/")
	}
	if _, fragment, _ := strings.Cut(address, "#"); strings.Contains(fragment, ":~:") {
		return hint.With(errors.New("the browser does not follow a link to a page's text"), "leave out :~: and what follows it")
	}
	return nil
}

// waitForTabs returns once done returns true. It calls done with b.mu held.
func (b *Browser) waitForTabs(ctx context.Context, done func() bool) error {
	for {
		b.mu.Lock()
		isDone, changed := done(), b.changed
		b.mu.Unlock()
		if isDone {
			return nil
		}
		select {
		case <-changed:
		case <-b.Done():
			return devtools.ErrClosed
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// tab returns the current tab, which it opens if there is none.
func (b *Browser) tab(ctx context.Context) (*target, error) {
	b.mu.Lock()
	t := b.current
	b.mu.Unlock()
	if t != nil {
		return t, nil
	}
	return b.newTab(ctx)
}

// NewTab opens an empty tab, and makes it the current one.
func (b *Browser) NewTab(ctx context.Context) error {
	_, err := b.newTab(ctx)
	return err
}

func (b *Browser) newTab(ctx context.Context) (t *target, err error) {
	if len(b.openTabs()) >= maxTabs {
		return nil, hint.With(fmt.Errorf("%d tabs are open, which is the limit", maxTabs), "close one")
	}
	if err := b.keepWindow(ctx); err != nil {
		return nil, err
	}
	created, err := devtools.CreateTarget.Call(ctx, b.root, devtools.NewTarget{URL: blank})
	if err != nil {
		return nil, err
	}
	err = b.waitForTabs(ctx, func() bool {
		at := slices.IndexFunc(b.tabs, func(t *target) bool { return t.frame == created.ID })
		if at >= 0 {
			t = b.tabs[at]
		}
		return t != nil
	})
	if err != nil {
		return nil, err
	}
	return t, t.awaitStart(ctx)
}

// keepWindow makes sure that there is a tab which the agent cannot close, since Chromium deletes
// the session cookies with its last window.
func (b *Browser) keepWindow(ctx context.Context) error {
	if b.attended || b.hasWindow {
		return nil
	}
	all, err := devtools.GetTargets.Call(ctx, b.root, devtools.None{})
	if err == nil && !slices.ContainsFunc(all.TargetInfos, func(t devtools.TargetInfo) bool { return t.URL == internalTab }) {
		err = devtools.CreateTarget.Do(ctx, b.root, devtools.NewTarget{URL: internalTab})
	}
	b.hasWindow = err == nil
	return err
}

// awaitStart waits until a new tab has started. Navigating any earlier can crash it.
func (t *target) awaitStart(ctx context.Context) error {
	return devtools.GetFrameTree.Do(ctx, t.Session, devtools.None{})
}

func (b *Browser) openTabs() []*target {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.tabs)
}

func (b *Browser) numberedTab(number int) (*target, error) {
	for _, t := range b.openTabs() {
		if t.number == number {
			return t, nil
		}
	}
	return nil, hint.With(fmt.Errorf("there is no tab %d", number), "`tools browser tabs` lists them")
}

// Switch makes a tab the current one.
func (b *Browser) Switch(ctx context.Context, number int) error {
	t, err := b.numberedTab(number)
	if err != nil {
		return err
	}
	b.mu.Lock()
	b.current = t
	b.mu.Unlock()
	return devtools.ActivateTarget.Do(ctx, b.root, t.ref())
}

// CloseTab closes a tab, even if its page objects.
func (b *Browser) CloseTab(ctx context.Context, number int) error {
	t, err := b.numberedTab(number)
	if err == nil {
		err = devtools.CloseTarget.Do(ctx, b.root, t.ref())
	}
	if err != nil {
		return err
	}
	return b.waitForTabs(ctx, func() bool { return !slices.Contains(b.tabs, t) })
}

// CloseTabs closes all of the agent's tabs.
func (b *Browser) CloseTabs(ctx context.Context) error {
	tabs := b.openTabs()
	for _, t := range tabs {
		devtools.CloseTarget.Send(b.root, t.ref())
	}
	return b.waitForTabs(ctx, func() bool {
		return !slices.ContainsFunc(b.tabs, func(t *target) bool { return slices.Contains(tabs, t) })
	})
}

// Tab describes a tab. Scripts depend on its JSON.
type Tab struct {
	Number  int    `json:"tab"`
	URL     string `json:"url"`
	Current bool   `json:"current"`
}

// Tabs lists the tabs, oldest first. It leaves out their titles, which Chromium cuts short.
func (b *Browser) Tabs(ctx context.Context) ([]Tab, error) {
	shown, err := b.censor(ctx)
	if err != nil {
		return nil, err
	}
	tabs := []Tab{}
	for _, t := range b.openTabs() {
		if info, err := devtools.GetTargetInfo.Call(ctx, b.root, t.ref()); err == nil {
			b.mu.Lock()
			tabs = append(tabs, Tab{t.number, shown.url(info.TargetInfo.URL), t == b.current})
			b.mu.Unlock()
		}
	}
	return tabs, context.Cause(ctx)
}

// Navigate opens an http or https URL in the current tab, and waits for it to load.
func (b *Browser) Navigate(ctx context.Context, address string) error {
	if err := CheckURL(address); err != nil {
		return err
	}
	t, err := b.tab(ctx)
	if err != nil {
		return err
	}
	switch went, err := devtools.Navigate.Call(ctx, t.Session, devtools.Address{URL: address}); {
	case err != nil:
		return b.stopLoadingIfExpired(ctx, t, err)
	case went.ErrorText != "" && !went.IsDownload && went.ErrorText != "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
		return explainLoopback(fmt.Errorf("%w: %.60q", ErrUnreachable, went.ErrorText), address)
	}
	return b.waitForLoad(ctx, t)
}

// explainLoopback adds a hint for an agent that expects localhost to be its own sandbox.
func explainLoopback(err error, address string) error {
	u, _ := url.Parse(origin(address))
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Hostname() != "localhost" && !ip.IsLoopback() {
		return err
	}
	there := policy.HostName + ":" + cmp.Or(u.Port(), "PORT")
	return hint.With(err, "the browser is on a machine of its own: open %s once the user has published the port and put that in the browser's allow-list", there)
}

// Back goes to the page before, in the current tab.
func (b *Browser) Back(ctx context.Context) error {
	t, err := b.tab(ctx)
	if err != nil {
		return err
	}
	history, err := devtools.GetHistory.Call(ctx, t.Session, devtools.None{})
	if err != nil {
		return err
	}
	before := at(history.Entries, history.CurrentIndex-1)
	if origin(before.URL) == "" {
		return errors.New("this tab has no page to go back to")
	}
	if err := devtools.GoToHistoryEntry.Do(ctx, t.Session, devtools.HistoryEntry{ID: before.ID}); err != nil {
		return err
	}
	return b.waitForLoad(ctx, t)
}

// stopLoadingIfExpired aborts a navigation that has outlasted ctx, and returns err. While a
// navigation waits for its server, Chromium holds back every call to the page.
func (b *Browser) stopLoadingIfExpired(ctx context.Context, t *target, err error) error {
	if ctx.Err() != nil {
		devtools.StopLoading.Send(t.tab().Session, devtools.None{})
	}
	return err
}

// isLoaded waits at most 10 s after parsing for pictures and frames, since some never finish.
const isLoaded script[devtools.None, bool] = `function () {
	const parsed = performance.getEntriesByType('navigation')[0]?.domContentLoadedEventEnd;
	return document.readyState === 'complete' || parsed > 0 && performance.now() > parsed + 10000;
}`

// waitForLoad waits for any load that an action in t has started, in t and in whichever tab is then current.
func (b *Browser) waitForLoad(ctx context.Context, t *target) error {
	for last := devtools.ID(""); ; {
		if err := pause(ctx); err != nil {
			return b.stopLoadingIfExpired(ctx, t, err)
		}
		b.mu.Lock()
		current, isOpen := b.current, b.targets[t.ID] == t
		b.mu.Unlock()
		if current == nil {
			return nil
		}
		if !isOpen {
			t = current
		}
		frames, err := devtools.GetFrameTree.Call(ctx, t.Session, devtools.None{})
		loaded := false
		if err == nil {
			loaded, err = isLoaded.inFrame(ctx, t.Session, t.frame, devtools.None{})
		}
		switch loader := frames.FrameTree.Frame.LoaderID; {
		case errors.Is(err, devtools.ErrClosed):
			return err
		case !loaded || loader != last:
			// The same document must be found loaded twice, in case it only redirects to another.
			if last = ""; loaded {
				last = loader
			}
		case t == current:
			return nil
		default:
			t = current
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollInterval):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// at returns list[i], or the zero value if the browser gave an index that is out of range.
func at[T any](list []T, i int) (item T) {
	if i >= 0 && i < len(list) {
		item = list[i]
	}
	return item
}
