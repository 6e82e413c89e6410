package chromium_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/browser/browsertest"
	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
)

func TestReadGivesWhatIsShown(t *testing.T) {
	a := open(t, pages{
		"a.test/": `<title>A  shop</title><style>.new::before {content: "New: "} h2::after {content: "!"} h2::first-letter {color: red}</style>
			<h2>Boots</h2><p class=new>Warm <b>and</b>
			dry.<br>See <a href=/more>more</a>.<script>let code</script>
			<p hidden>gone<p style="visibility:hidden">unseen <span style="visibility:visible">seen</span>
			<ul><li>one<li>two</ul><ol><li>first</ol><table><tr><th>Size<th>Price<tr><td>42<td>€90</table>
			<pre>a` + "\n" + `  b</pre><p>bell&#7;&#27;[31m <img alt="A boot" width=9 height=9>
			<p><label for=n>Name</label> <input id=n value=Ann> <input type=password placeholder=PIN value=1234> <input type=hidden value=no>
			<p><label><input type=checkbox checked> Gift</label> <select aria-label=Size><option>S<option selected>M</select>
			<p><button disabled>Buy</button> <input type=submit value=Send> <span style="cursor:pointer">Menu <i>bar</i></span>
			<div id=host></div><script>host.attachShadow({mode: 'closed'}).innerHTML = '<button>Inner</button>'</script>
			<iframe srcdoc="<a href=#>same</a>"></iframe><iframe src=https://b.test/></iframe>`,
		"b.test/": `other <iframe src=https://c.test/></iframe>`,
		"c.test/": `<textarea name=note>deep</textarea>`,
	}, "https://a.test/")
	a.wait("deep")
	view := a.read()
	expect.Equal(t, view.Title+" "+view.URL, "A shop https://a.test/")
	expect.Equal(t, "\n"+view.Text, `
## Boots!
New: Warm and dry.
See [1 link: more].
seen
- one
- two
1. first
Size | Price
42 | €90
a
  b
bell[31m (image: A boot)
Name [2 textbox "Name": Ann] [3 password "PIN": [masked]]
[4 checkbox "Gift" checked] Gift [5 select "Size": S | M (selected)]
[6 button disabled: Buy] [7 button: Send] [8 clickable: Menu bar]
[9 button: Inner]
(frame of this page)
[10 link: same]
(end of frame)
(frame https://b.test)
other
(frame https://c.test)
[11 textbox "note": deep]
(end of frame)
(end of frame)`)

	t.Run("a long page comes in parts", func(t *testing.T) {
		a := open(t, pages{"a.test/": strings.Repeat("<p>ünï and more", 3000) + "<p>end"}, "https://a.test/")
		var text strings.Builder
		for part := range a.read().Parts {
			text.WriteString(expect.Must(a.Read(a.ctx, part+1)).Text)
		}
		expect.Equal(t, text.String(), strings.Repeat("ünï and more\n", 3000)+"end")
		_, err := a.Read(a.ctx, 4)
		expect.Error(t, err, "no part 4")
	})
}

func TestFormsAreFilledInAndSent(t *testing.T) {
	const form = `<div style="height:1500px"></div><form action=/sent><input name=q value=old><input name=day type=date>
		<select name=size><option value=s>Small<option value=l>Very  large</select><input type=checkbox name=gift>
		<input name=fixed readonly><button>Send</button></form><div contenteditable aria-label=Note>old</div>`
	web := pages{
		"a.test/": form, "a.test/sent": "Thanks", "b.test/": form, "b.test/sent": `<script>document.write('Got ' + location.search)</script>`,
		"a.test/framed": `<div style="height:900px"></div><iframe style="margin-left:200px" src=https://c.test/></iframe>`,
		"c.test/":       `<p>Text<p><iframe width=250 height=90 src=https://b.test/></iframe>`,
	}
	a := open(t, web, "https://a.test/")
	const query = "?q=%22+%3C%C3%A9%F0%9F%99%82&day=2030-01-02&size=l&gift=on&fixed="
	fillIn := func() {
		expect.OK(t, a.Type(a.ctx, a.find(`textbox "q"`), `" <é🙂`))
		expect.OK(t, a.Type(a.ctx, a.find(`date`), "2030-01-02"))
		expect.OK(t, a.Select(a.ctx, a.find(`select`), "Very large"))
		a.click("checkbox")
	}
	expect.OK(t, a.Type(a.ctx, a.find(`textbox "Note"`), "new"))
	expect.Contains(t, a.read().Text, `textbox "Note": new]`)
	expect.Error(t, a.Type(a.ctx, a.find(`date`), "soon"), "does not take that value")
	expect.Error(t, a.Type(a.ctx, a.find(`button`), "x"), "takes no text")
	expect.Error(t, a.Type(a.ctx, a.find(`textbox "fixed"`), "x"), "read-only")
	expect.Error(t, a.Select(a.ctx, a.find(`select`), "Huge"), "no such option")
	expect.Error(t, a.Click(a.ctx, 999, false), "no element 999")
	fillIn()
	old := a.find(`textbox "q"`)
	expect.OK(t, a.Type(a.ctx, old, `" <é🙂`))
	expect.OK(t, a.Press(a.ctx, "Enter"))
	expect.Error(t, a.Click(a.ctx, old, false), "no longer on the page")
	expect.Equal(t, a.read().URL, "https://a.test/sent"+query)
	expect.OK(t, a.Back(a.ctx))
	expect.Equal(t, a.read().URL, "https://a.test/")
	expect.Error(t, a.Back(a.ctx), "no page to go back to")

	a.open("https://a.test/framed")
	a.wait("Send")
	fillIn()
	a.click("button: Send")
	expect.Contains(t, a.read().Text, "Got "+query)
}

func TestDialogsTabsAndDownloadsStopNothing(t *testing.T) {
	a := open(t, pages{
		"a.test/": `<button onclick="alert('Hello')">Alert</button> <button onclick="this.innerText = confirm('Sure?')">Ask</button>
			<a href=https://b.test/ target=_blank>Popup</a> <a href=/file download>File</a> <input type=file>
			<button onclick="for (let i = 0; i < 3; i++) alert(i); onbeforeunload = e => e.preventDefault()">Cling</button>
			<p style="position:relative"><button>Under</button><span style="position:absolute;inset:0"></span>`,
		"a.test/file": "content",
		"b.test/":     `<script>alert('Early')</script><button onclick="window.close()">Close</button>`,
	}, "https://a.test/")
	noted := func(text string) {
		t.Helper()
		for !strings.Contains(strings.Join(a.read().Notes, "\n"), text) {
			expect.OK(t, a.ctx.Err())
		}
	}
	a.click("button: Alert")
	expect.Equal(t, a.read().Notes, []string{"the page said: Hello"})
	a.click("button: Ask")
	expect.Contains(t, a.read().Notes[0], "told Cancel")
	expect.OK(t, a.Click(a.ctx, a.find("button: false"), true))
	expect.Contains(t, a.read().Text, "button: true")
	a.click("link: File")
	noted("a download was refused")
	a.click("file")
	noted("none to upload")
	expect.Error(t, a.Click(a.ctx, a.find("button: Under"), false), "is covered")

	a.click("link: Popup")
	expect.Equal(t, expect.Must(a.Tabs(a.ctx)), []chromium.Tab{{1, "https://a.test/", false}, {2, "https://b.test/", true}})
	expect.OK(t, a.Switch(a.ctx, 1))
	expect.Equal(t, a.read().URL, "https://a.test/")
	expect.Equal(t, a.screenshot().Bounds().Dx(), chromium.Width)
	expect.OK(t, a.Switch(a.ctx, 2))
	a.click("button: Close")
	a.wait("Cling")
	expect.Error(t, a.Switch(a.ctx, 2), "no tab 2")
	a.click("button: Cling")
	a.open("https://b.test/")
	expect.OK(t, a.CloseTab(a.ctx, 1))
	expect.Equal(t, a.read().URL, "about:blank")
}

func TestOnlyHTTPAndHTTPSOpen(t *testing.T) {
	const private = "chromium.test-private"
	file := "file://" + expect.Files{"f": private}.Write(t, t.TempDir()) + "/f"
	others := []string{file, "chrome://version", "view-source:https://a.test/", "data:text/html," + private, "devtools://devtools/", "javascript:document.write('" + private + "')"}
	web := pages{"a.test/blob": `<button onclick="window.open(window.URL.createObjectURL(new Blob(['` + private + `'])))">Blob</button>`}
	for i, address := range others[:5] {
		web[fmt.Sprint("a.test/redirect", i)] = "-> " + address
		web[fmt.Sprint("a.test/link", i)] = fmt.Sprintf(`<a href=%q>Link</a> <button onclick='window.open(%[1]q)'>Popup</button>`, address)
	}
	a := open(t, web, "https://a.test/blob")
	showsNothing := func() {
		t.Helper()
		view := a.read()
		if strings.Contains(fmt.Sprint(view), private) || !strings.HasPrefix(view.URL, "https://a.test/") && view.Text != "" {
			t.Fatalf("it shows %+v", view)
		}
	}
	a.click("button: Blob")
	showsNothing()
	_, err := a.Screenshot(a.ctx)
	expect.Error(t, err, "no http or https page")

	for _, address := range append(others, "a.test", " javascript://a.test/%0aalert(1)", "blob:https://a.test/1", "about:blank", "https://") {
		expect.Error(t, a.Navigate(a.ctx, address), "not an http or https URL")
	}
	for i := range 5 {
		expect.Is(t, a.Navigate(a.ctx, fmt.Sprint("https://a.test/redirect", i)), chromium.ErrUnreachable)
		showsNothing()
		for _, element := range []string{"link", "button"} {
			a.open(fmt.Sprint("https://a.test/link", i))
			a.click(element)
			showsNothing()
		}
	}

	// The warning about a certificate has a link that accepts it.
	expect.Error(t, a.Navigate(a.ctx, "https://a.untrusted/"), "ERR_CERT")
	expect.Equal(t, a.read().Text, "")
	expect.Is(t, a.Press(a.ctx, "Tab"), chromium.ErrUnreachable)
}

func TestLocalhostIsExplained(t *testing.T) {
	a := open(t, pages{"a.test/": "here"}, "https://a.test/")
	// Chromium refuses port 1 without dialling.
	for _, address := range []string{"http://LocalHost:1/", "http://127.0.0.1:1/100%", "http://[::1]:1"} {
		expect.Contains(t, hint.Of(a.Navigate(a.ctx, address)), "open host.sandbox.internal:1 ")
	}
	err := a.Navigate(a.ctx, "http://a.test:1/")
	expect.Is(t, err, chromium.ErrUnreachable)
	expect.Equal(t, hint.Of(err), "")
}

func TestAServerThatNeverAnswersLeavesTheTabUsable(t *testing.T) {
	asked := make(chan struct{})
	a := open(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/never":
			asked <- struct{}{}
			<-r.Context().Done()
		case "/login":
			w.Header().Set("WWW-Authenticate", `Basic realm="x"`)
			http.Error(w, "Who are you?", http.StatusUnauthorized)
		default:
			pages{"a.test/": "<a href=/never>Never</a>"}.ServeHTTP(w, r)
		}
	}), "https://a.test/")
	ctx, giveUp := context.WithCancel(a.ctx)
	go func() {
		<-asked
		giveUp()
	}()
	expect.Is(t, a.Click(ctx, a.find("link"), false), context.Canceled)
	expect.Contains(t, a.read().Text, "Never")
	_ = a.Navigate(a.ctx, "https://a.test/login")
	expect.Equal(t, a.read().URL, "https://a.test/login")
}

func TestAPageThatHangsCanBeClosed(t *testing.T) {
	a := open(t, pages{"a.test/": `<button onclick="localStorage.k = 'v'; setTimeout(() => { for (;;); })">Hang</button>`}, "https://a.test/")
	button := a.find("button")
	for err := error(nil); err == nil; {
		ctx, cancel := context.WithTimeout(a.ctx, 2*time.Second)
		err = a.Click(ctx, button, false)
		cancel()
	}
	expect.Equal(t, len(expect.Must(a.Tabs(a.ctx))), 1)
	expect.OK(t, a.CloseTabs(a.ctx))
	_, err := a.State(a.ctx)
	expect.OK(t, err)
	expect.Equal(t, len(expect.Must(a.Tabs(a.ctx))), 0)
	a.open("https://a.test/")
	expect.Contains(t, a.read().Text, "Hang")
}

func TestStateCarriesOver(t *testing.T) {
	const show = `<script>document.write(document.cookie, ' ', escape(JSON.stringify(Object.entries(localStorage).sort())))</script>`
	site := pages{
		"a.test/set": `<script>
			document.cookie = '__Host-a=1; Secure; Path=/'; document.cookie = 'wide=2; Domain=a.test; Max-Age=9999; SameSite=Strict';
			localStorage.plain = 'x'; localStorage['\ud800'] = '\0'; navigator.serviceWorker.register('/worker.js');
			navigator.serviceWorker.ready.then(() => document.body.append('Ready'))</script><body>`,
		"b.test/set": `<script>localStorage.b = 'kept'</script>`, "a.test/clear": `<script>localStorage.clear()</script>`,
		"a.test/": show, "www.a.test/": show, "b.test/": show,
	}
	web := browsertest.NewWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/worker.js" {
			w.Header().Set("Content-Type", "text/javascript")
			fmt.Fprint(w, `onfetch = e => e.respondWith(Response.error())`)
		} else if site.ServeHTTP(w, r); site[r.Host+r.URL.Path] == "" && r.URL.Path != "/favicon.ico" {
			t.Errorf("the server was asked for %s", r.URL)
		}
	}))
	first := start(t, web, chromium.State{})
	first.open("https://b.test/set")
	first.open("https://a.test/set")
	first.wait("Ready")
	state := expect.Must(first.State(first.ctx))
	expect.Equal(t, state.Sites(), []string{"a.test", "b.test"})

	refused := state.Cookies[0]
	refused.Name = "bad;name"
	state.Cookies = append(state.Cookies, refused)
	second := start(t, web, state)
	second.open("https://a.test/")
	expect.Equal(t, second.read().Text, "__Host-a=1; wide=2 %5B%5B%22plain%22%2C%22x%22%5D%2C%5B%22%5Cud800%22%2C%22%5Cu0000%22%5D%5D")
	second.open("https://www.a.test/")
	expect.Equal(t, second.read().Text, "wide=2 %5B%5D")
	expect.Equal(t, second.read().Tabs, 1)
	second.open("https://a.test/clear")
	expect.Equal(t, expect.Must(second.State(second.ctx)).Storage, map[string]chromium.Items{"https://b.test": {{`"b"`, `"kept"`}}})
}

func TestStorageThatCannotBeReadCostsOnlyItsOrigin(t *testing.T) {
	web := browsertest.NewWeb(t, pages{
		// Escaped twice, this is more than a reply can have.
		"a.test/": `<script>localStorage.k = '\0'.repeat(5e6)</script>`,
		"b.test/": `<script>localStorage.k = 'new'; document.cookie = 'c=1'</script>`,
	})
	old := chromium.Items{{`"k"`, `"old"`}}
	a := start(t, web, chromium.State{Storage: map[string]chromium.Items{"https://a.test": old}})
	a.open("https://a.test/")
	a.open("https://b.test/")
	state := expect.Must(a.State(a.ctx))
	expect.Equal(t, state.Storage, map[string]chromium.Items{"https://a.test": old, "https://b.test": {{`"k"`, `"new"`}}})
	expect.Equal(t, len(state.Cookies), 1)
	expect.Contains(t, state.Caveat(), "local storage of https://a.test, which could not be read")
}
