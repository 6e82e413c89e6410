// Package chromium drives a Chromium for an agent that must not learn the
// passwords and cookies in it. It knows nothing of VMs.
//
// The agent has no way to run a script, and everything that it is shown is masked. Values are
// matched on the host, so that no value is sent to a page to be searched for.
package chromium

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/redact"
	"github.com/sandbox/sandbox/internal/spec"
)

const (
	maxTabs    = 16
	maxTargets = 256
	maxNotes   = 10
	maxNote    = 64 << 10
)

// Browser is one Chromium. Its methods are for one goroutine at a time.
type Browser struct {
	root devtools.Session
	// attended leaves dialogs and the size of tabs to the person at the screen.
	attended bool
	// blankPath is a path that exists on every origin, since this package answers requests for it.
	blankPath string
	hasWindow bool
	// session holds the session cookies after a person has closed the last window.
	session []devtools.Cookie

	secrets redact.PageSet
	filled  []string            // the values that were ever filled under this identity
	fields  map[elementKey]bool // the fields that they were filled into
	cookies map[string]bool     // every cookie value seen so far
	// hiddenHosts has the hosts of each secret that is masked, and filledHosts those of each that was filled.
	hiddenHosts, filledHosts []Hosts
	// elements are the elements of the latest View, by number. A number is never reused.
	elements   map[int]element
	lastNumber int

	// mu guards the fields below, which event handlers change.
	mu      sync.Mutex
	targets map[devtools.ID]*target // by session
	tabs    []*target               // oldest first
	current *target
	lastTab int
	changed chan struct{} // closed and replaced when tabs changes
	notes   []string
	accept  bool // the answer to a page's confirmation dialog
	storage storage
}

// target is a tab, or a frame that has a process of its own.
type target struct {
	devtools.Session
	frame  devtools.ID
	parent *target // nil for a tab
	number int     // of a tab
	// origin is the origin of the target's top document. Browser.mu guards it and embeddings.
	origin string
	// embeddings lists every embedding that a tab has had since it arrived at its origin.
	embeddings []embedding
}

func (t *target) ref() devtools.Target { return devtools.Target{ID: t.frame} }

func (t *target) tab() *target {
	for t.parent != nil {
		t = t.parent
	}
	return t
}

// Options say what a Browser starts with.
type Options struct {
	State State
	// Attended is for a Chromium with a window, and a person at it.
	Attended bool
}

// Attach takes over a Chromium that was started with Flags and has no page open. It
// closes pipe if it fails.
func Attach(ctx context.Context, pipe io.ReadWriteCloser, opts Options) (*Browser, error) {
	b := &Browser{
		root: devtools.Session{Conn: devtools.NewConn(pipe)}, attended: opts.Attended, blankPath: "/" + rand.Text(),
		fields: map[elementKey]bool{}, targets: map[devtools.ID]*target{}, changed: make(chan struct{}),
		filled: slices.Clone(opts.State.Filled), storage: newStorage(opts.State.Storage), cookies: map[string]bool{},
		hiddenHosts: slices.Clone(opts.State.FilledHosts), filledHosts: slices.Clone(opts.State.FilledHosts),
	}
	for _, value := range b.filled {
		b.secrets.Add(value)
	}
	b.keepCookies(opts.State.Cookies)
	handlers := devtools.Handlers{}
	devtools.AttachedToTarget.Handle(handlers, b.attached)
	devtools.DetachedFromTarget.Handle(handlers, b.detached)
	devtools.TargetCrashed.Handle(handlers, b.crashed)
	devtools.RequestPaused.Handle(handlers, b.requestPaused)
	devtools.FrameNavigated.Handle(handlers, b.navigated)
	if !b.attended {
		b.answerPrompts(handlers)
	}
	b.root.Conn.Listen(handlers)

	devtools.SetAutoAttach.Send(b.root, autoAttach("page"))
	devtools.SetDownloadBehavior.Send(b.root, devtools.DownloadBehavior{Behavior: "deny", Events: true})
	documents := devtools.Interception{Patterns: []devtools.RequestPattern{{ResourceType: "Document"}}}
	err := devtools.InterceptRequests.Do(ctx, b.root, documents)
	if err == nil {
		err = b.setCookies(ctx, opts.State.Cookies)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Close closes the connection to the browser.
func (b *Browser) Close() { b.root.Conn.Close() }

// Done is closed once the browser has ended, or Close was called.
func (b *Browser) Done() <-chan struct{} { return b.root.Conn.Done() }

// Hide masks a secret from now on, even if it was not filled in this browser.
func (b *Browser) Hide(secret spec.Secret) {
	if len(secret.Value) <= maxSecret {
		b.secrets.Add(secret.Value)
		b.hiddenHosts = withHosts(b.hiddenHosts, secret.Hosts)
	}
}

func autoAttach(kind string) devtools.AutoAttach {
	return devtools.AutoAttach{AutoAttach: true, Wait: true, Flatten: true, Filter: []devtools.TargetFilter{{Type: kind}}}
}

// attached sets a target up before any script of its page has run.
func (b *Browser) attached(from devtools.Session, event devtools.Attached) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &target{Session: devtools.Session{Conn: from.Conn, ID: event.SessionID}, frame: event.TargetInfo.TargetID, parent: b.targets[from.ID]}
	defer devtools.RunIfWaiting.Send(t.Session, devtools.None{})
	isTab := from.ID == "" && event.TargetInfo.Type == "page" && event.TargetInfo.URL != internalTab
	switch {
	case !isTab && t.parent == nil || t.ID == "" || b.targets[t.ID] != nil:
		return
	case len(b.targets) >= maxTargets || isTab && len(b.tabs) >= maxTabs:
		b.note("a page opened more than %d tabs or %d frames, and was closed", maxTabs, maxTargets)
		devtools.CloseTarget.Send(b.root, t.tab().ref())
		return
	}
	b.targets[t.ID] = t
	devtools.EnablePage.Send(t.Session, devtools.None{})
	devtools.SetAutoAttach.Send(t.Session, autoAttach("iframe"))
	if !b.attended {
		devtools.InterceptFileChooser.Send(t.Session, devtools.Switch{Enabled: true})
	}
	if !isTab {
		return
	}
	if !b.attended {
		devtools.SetViewport.Send(t.Session, devtools.Viewport{Width: Width, Height: Height, Scale: 1})
		devtools.EmulateFocus.Send(t.Session, devtools.Switch{Enabled: true})
	}
	b.lastTab++
	t.number, b.current = b.lastTab, t
	b.setTabs(append(b.tabs, t))
}

func (b *Browser) navigated(s devtools.Session, event devtools.Frames) {
	b.mu.Lock()
	defer b.mu.Unlock()
	site := origin(event.Frame.URL)
	b.storage.open(site)
	if t := b.targets[s.ID]; t != nil && t.frame == event.Frame.ID {
		t.moveTo(site)
	}
}

func (b *Browser) detached(from devtools.Session, event devtools.Attached) {
	devtools.Session{Conn: from.Conn, ID: event.SessionID}.Abandon()
	b.mu.Lock()
	defer b.mu.Unlock()
	gone := b.targets[event.SessionID]
	for id, t := range b.targets {
		for above := t; above != nil; above = above.parent {
			if above == gone {
				delete(b.targets, id)
				t.Abandon()
			}
		}
	}
	b.setTabs(slices.DeleteFunc(b.tabs, func(t *target) bool { return t == gone }))
}

// crashed closes a tab whose process has gone, since no call to it would be answered.
func (b *Browser) crashed(s devtools.Session, _ devtools.None) {
	s.Abandon()
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.targets[s.ID]; t != nil && t.parent == nil {
		b.note("the page in tab %d crashed, and the tab was closed", t.number)
		devtools.CloseTarget.Send(b.root, t.ref())
	}
}

// setTabs is called with b.mu held.
func (b *Browser) setTabs(tabs []*target) {
	if b.tabs = tabs; len(tabs) == 0 {
		b.current = nil
	} else if !slices.Contains(tabs, b.current) {
		b.current = tabs[len(tabs)-1]
	}
	close(b.changed)
	b.changed = make(chan struct{})
}

// answerPrompts handles the dialogs, downloads and file choosers that would block a page until a
// person answered.
func (b *Browser) answerPrompts(handlers devtools.Handlers) {
	devtools.DialogOpening.Handle(handlers, func(s devtools.Session, dialog struct{ Type, Message string }) {
		b.mu.Lock()
		defer b.mu.Unlock()
		accept := b.accept
		switch {
		case dialog.Type == "beforeunload":
			accept = true
		case dialog.Type == "alert":
			b.note("the page said: %s", dialog.Message)
		case accept:
			b.note("the page asked, and was told OK: %s", dialog.Message)
		default:
			b.note("the page asked, and was told Cancel (`click --accept` says OK): %s", dialog.Message)
		}
		devtools.HandleDialog.Send(s, devtools.DialogAnswer{Accept: accept})
	})
	devtools.DownloadWillBegin.Handle(handlers, func(devtools.Session, devtools.None) {
		b.mu.Lock()
		defer b.mu.Unlock()
		// The file's name is left out: Chromium alters it, so the mask could miss a value in it.
		b.note("a download was refused")
	})
	devtools.FileChooserOpened.Handle(handlers, func(devtools.Session, devtools.None) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.note("the page asked for a file, and there are none to upload")
	})
}

// note saves a message for the next View. The caller holds b.mu. A note that is too long is
// dropped whole, since a truncated value could not be masked.
func (b *Browser) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(b.notes) < maxNotes && len(text) <= maxNote && !slices.Contains(b.notes, text) {
		b.notes = append(b.notes, text)
	}
}
