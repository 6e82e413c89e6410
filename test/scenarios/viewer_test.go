//go:build slow

package scenarios

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/browser/browsertest"
	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/expect"
)

func TestSlowAPersonUsesTheViewer(t *testing.T) {
	u := newUser(t)
	u.must(pullDesktop())
	u.sandbox("up", "--profile", "desktop")
	browser := devtools.NewConn(browsertest.Loopback(t).Start(t))
	browser.Listen(nil)

	// A watcher gets the picture, at the size that it has.
	watcher := u.view(browser, "--view-only")
	u.until("the watcher sees the desktop", func() bool { return watcher.eval(pixelAt(1270, 790)) == "40,74,102,255" })

	person := u.view(browser)
	u.until("the screen has the window's size", u.succeeds(`xwininfo -root | grep 'geometry 1000x700'`))
	u.until("the desktop is drawn anew", func() bool { return person.eval(pixelAt(990, 690)) == "40,74,102,255" })

	person.click(126, 16)
	u.until("a terminal has the focus", u.succeeds(`xdotool getactivewindow getwindowname | grep agent@`))
	person.press("echo Hello, \"wörld\" >greeting\n")
	u.until("the file appears", u.succeeds(`grep -x 'Hello, wörld' greeting`))

	const field = `document.getElementById("noVNC_clipboard_text")`
	person.eval(field + `.value = "zum Gast: 世界"; ` + field + `.dispatchEvent(new Event("change"))`)
	u.until("the guest can paste", u.succeeds(`xclip -out -selection clipboard | grep -x 'zum Gast: 世界'`))
	u.sandbox("exec", "-d", "--", "sh", "-c", `printf 'vom Gast: 世界' | xclip -selection clipboard`)
	u.until("the person can paste", func() bool { return person.eval(field+".value") == "vom Gast: 世界" })

	// The watcher turns the page's own switch off, to no avail.
	watcher.eval(`import("./app/ui.js").then(({default: ui}) => { ui.rfb.viewOnly = false; ui.rfb.focus(); })`)
	watcher.press("touch meddled\n")
	person.click(300, 300)
	person.press("touch last\n")
	u.until("the last command has run", u.succeeds("test -e last"))
	u.sandbox("exec", "--", "test", "!", "-e", "meddled")
}

func (u user) succeeds(script string) func() bool {
	return func() bool { return command(u.dir, "exec", "--", "sh", "-c", script).Run() == nil }
}

func (u user) until(what string, ok func() bool) {
	u.Helper()
	if !eventually(ok) {
		u.Fatal("it never came about that", what)
	}
}

// tab shows the viewer in a window of 1000 by 700.
type tab struct {
	user
	devtools.Session
}

func (u user) view(browser *devtools.Conn, flags ...string) tab {
	link := strings.TrimSpace(u.sandbox(append([]string{"desktop", "open", "--print"}, flags...)...))
	ctx, root := u.Context(), devtools.Session{Conn: browser}
	target := expect.Must(devtools.CreateTarget.Call(ctx, root, devtools.NewTarget{URL: "about:blank"}))
	attached := expect.Must(devtools.AttachToTarget.Call(ctx, root, devtools.Attach{Target: target, Flatten: true}))
	session := devtools.Session{Conn: browser, ID: attached.SessionID}
	u.must(devtools.EmulateFocus.Do(ctx, session, devtools.Switch{Enabled: true}))
	u.must(devtools.SetViewport.Do(ctx, session, devtools.Viewport{Width: 1000, Height: 700, Scale: 1}))
	u.must(devtools.Navigate.Do(ctx, session, devtools.Address{URL: link}))
	return tab{u, session}
}

func pixelAt(x, y int) string {
	return fmt.Sprintf(`String(document.querySelector("canvas")?.getContext("2d").getImageData(%d, %d, 1, 1).data)`, x, y)
}

// eval returns the value of a script, if that is a string.
func (t tab) eval(script string) (text string) {
	type expression struct {
		Expression   string `json:"expression"`
		AwaitPromise bool   `json:"awaitPromise"`
	}
	type result struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	reply := expect.Must(devtools.Method[expression, result]("Runtime.evaluate").Call(t.Context(), t.Session, expression{script, true}))
	if reply.ExceptionDetails != nil {
		t.Fatalf("%s: %s", script, reply.ExceptionDetails)
	}
	_ = json.Unmarshal(reply.Result.Value, &text)
	return text
}

// click waits its turn: after connecting, a banner of noVNC's lies over the panel for a moment.
func (t tab) click(x, y float64) {
	topmost := fmt.Sprintf(`document.elementFromPoint(%g, %g).tagName`, x, y)
	t.until("nothing covers the desktop", func() bool { return t.eval(topmost) == "CANVAS" })
	for _, kind := range []string{"mouseMoved", "mousePressed", "mouseReleased"} {
		t.must(devtools.DispatchMouse.Do(t.Context(), t.Session, devtools.MouseEvent{Type: kind, X: x, Y: y, Button: "left", ClickCount: 1}))
	}
}

func (t tab) press(text string) {
	for _, r := range text {
		key := strings.Replace(string(r), "\n", "Enter", 1)
		for _, kind := range []string{"keyDown", "keyUp"} {
			t.must(devtools.DispatchKey.Do(t.Context(), t.Session, devtools.KeyEvent{Type: kind, Key: key}))
		}
	}
}
