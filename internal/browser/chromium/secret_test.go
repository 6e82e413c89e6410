package chromium_test

import (
	"context"
	"fmt"
	"image"
	"strings"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/browser/browsertest"
	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/expect"
)

const password = "Tr0ub4dor &3<é/x"

// field reports the length of what it is given, which no mask hides.
const field = `<input type=password name=p oninput="this.after('Got ' + value.length)">`

func TestFillGoesByTheOriginOfTheField(t *testing.T) {
	web := pages{
		"bank.test/outer": `<iframe src=https://evil.test/></iframe>`, "bank.test/sibling": `<iframe src=https://www.bank.test/></iframe>`,
		"bank.test/port": `<iframe src=https://bank.test:8443/></iframe>`, "bank.test/nested": `<iframe src=https://evil.test/srcdoc></iframe>`,
		"bank.test/sandboxed": `<iframe sandbox=allow-scripts src=/></iframe>`, "bank.test/away": "-> https://evil.test/",
		"bank.test/data":   `<iframe src="data:text/html,<input type=password name=p>"></iframe>`,
		"evil.test/srcdoc": `<iframe srcdoc="<base href=https://bank.test/><input type=password name=p>"></iframe>`,
		"evil.test/lying":  `<base href=https://bank.test/><script>origin = 'https://bank.test'</script>` + field,
		"evil.test/outer":  `<iframe src=https://bank.test/></iframe>`, "www.bank.test/outer": `<iframe src=https://bank.test/></iframe>`,
		"bank.test/twice": `<iframe src=https://evil.test/outer></iframe>`, "bank.test/own": `<iframe src=/></iframe>`,
	}
	for _, host := range []string{"bank.test", "evil.test", "www.bank.test", "bank.test.evil.test", "xbank.test", "xn--bnk-6cd.test", "bank.test:8443"} {
		web[host+"/"] = field
	}
	a := start(t, browsertest.NewWeb(t, web), chromium.State{})
	for _, address := range []string{
		"https://evil.test/", "https://bank.test.evil.test/", "https://xbank.test/", "https://bаnk.test/", "https://www.bank.test/",
		"https://bank.test:8443/", "http://bank.test/", "https://bank.test@evil.test/", "https://bank.test/away", "https://evil.test/lying",
		"https://bank.test/outer", "https://bank.test/sibling", "https://bank.test/port", "https://bank.test/nested",
		"https://bank.test/sandboxed", "https://bank.test/data",
	} {
		t.Log(address)
		a.open(address)
		a.wait("password")
		expect.Is(t, a.Fill(a.ctx, a.find("password"), secret(password, "bank.test"), false), chromium.ErrForeign)
		expect.Contains(t, a.read().Text, `password "p"]`)
	}
	for _, address := range []string{"https://bank.test/", "https://bank.test/own", "https://evil.test/outer", "https://www.bank.test/outer", "https://bank.test/twice"} {
		t.Log(address)
		a.open(address)
		a.wait("password")
		expect.OK(t, a.Fill(a.ctx, a.find("password"), secret(password, "bank.test"), false))
		expect.Contains(t, a.read().Text, "Got 16")
	}
	a.open("https://bank.test:8443/")
	expect.OK(t, a.Fill(a.ctx, a.find("password"), secret(password, "bank.test:8443"), false))
}

func TestFillCannotBeDiverted(t *testing.T) {
	a := open(t, pages{
		"bank.test/": `<input type=password onfocus="frames[0].focus()" oninput="this.after('Kept ' + value.length)"><iframe src=https://evil.test/></iframe>
			<textarea name=post></textarea><input name=short maxlength=5><input name=mail type=email>`,
		"evil.test/": field + `<script>onfocus = () => document.querySelector('input').focus()</script>`,
	}, "https://bank.test/")
	a.wait(`password "p"`)
	bank := secret(password, "bank.test")
	expect.OK(t, a.Fill(a.ctx, a.find("password]"), bank, false))
	if text := a.read().Text; !strings.Contains(text, "Kept 16") || strings.Contains(text, "Got") {
		t.Fatal(text)
	}
	expect.Error(t, a.Fill(a.ctx, a.find(`textbox "post"`), bank, false), "not a one-line field")
	expect.Error(t, a.Fill(a.ctx, a.find(`textbox "short"`), bank, false), "too short")
	expect.Error(t, a.Fill(a.ctx, a.find(`textbox "mail"`), bank, false), "of another kind")

	// The tab moves on after the field was read.
	read := a.find("password:")
	a.open("https://evil.test/")
	expect.Error(t, a.Fill(a.ctx, read, bank, false), "no longer on the page")
	if text := a.read().Text; strings.Contains(text, "Got") {
		t.Fatal(text)
	}
}

// careless shows its password in every way it can, always in red.
const careless = `<style>body, input, textarea, select {color: red; font: 20px sans-serif} a, button {color: blue}
	#styled::after {content: attr(data-v)}</style>
	<input id=p type=password><button onclick="show(p.value)">Show</button><div id=out></div><script>
	function show(v) {
		p.type = 'text';
		const add = (tag, props) => out.appendChild(Object.assign(document.createElement(tag), props));
		for (const text of [v, v.toUpperCase(), encodeURIComponent(v), btoa(unescape(encodeURIComponent(v))), JSON.stringify(v)]) add('div', {textContent: text});
		const letters = add('div');
		for (const c of v) letters.append(Object.assign(document.createElement('b'), {textContent: c}));
		add('input', {value: v}); add('input', {placeholder: v}); add('textarea', {value: v}); add('img', {alt: v});
		add('select').add(new Option(v)); add('div', {id: 'styled'}).dataset.v = v;
		add('div').attachShadow({mode: 'closed'}).append(v);
		add('div', {textContent: v, style: 'position: fixed; right: 50px; top: 200px; transform: rotate(30deg) scale(2)'});
		add('iframe', {srcdoc: '<body style="color:red">'}).onload = e => e.target.contentDocument.body.append(v);
		add('iframe', {src: '/framed?' + encodeURIComponent(v), style: 'transform: scale(1.3)'});
		add('div', {style: 'height: 2000px'});
		document.title = v; history.pushState(0, '', '?' + new URLSearchParams({v}) + '#' + v); alert('Yours is ' + v);
	}</script>`

// echo shows its query.
const echo = `<body style="color:red"><script>document.body.append('Framed ', decodeURIComponent(location.search.slice(1)))</script>`

func redPixels(picture image.Image) (count int) {
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if r, g, b, _ := picture.At(x, y).RGBA(); r > 0xc000 && g < 0x4000 && b < 0x4000 {
				count++
			}
		}
	}
	return count
}

func TestAFilledValueIsNeverShown(t *testing.T) {
	web := pages{
		"bank.test/":       careless,
		"bank.test/framed": echo,
	}
	a := open(t, web, "https://bank.test/")
	// What is merely typed shows, so the checks below can fail.
	expect.OK(t, a.Type(a.ctx, a.find("password"), password))
	a.click("button: Show")
	a.wait("Framed " + password)
	if redPixels(a.screenshot()) == 0 {
		t.Fatal("the page shows no red")
	}

	a.open("https://bank.test/")
	p := a.find("password")
	expect.OK(t, a.Fill(a.ctx, p, secret(password, "bank.test"), false))
	a.click("button: Show")
	a.wait("Framed [masked]")
	view := a.read()
	all := fmt.Sprint(view, expect.Must(a.Tabs(a.ctx)))
	if strings.Contains(strings.ToLower(all), "ub4d") {
		t.Fatal(all)
	}
	expect.Equal(t, view.Notes, []string{"the page said: Yours is [masked]"})
	expect.Equal(t, view.URL, "https://bank.test/?v=[masked]#[masked]")
	expect.Equal(t, redPixels(a.screenshot()), 0)
	for range 2 {
		expect.OK(t, a.Press(a.ctx, "ArrowDown"))
	}
	expect.Equal(t, redPixels(a.screenshot()), 0)

	// Waiting is no way to try guesses.
	ctx, cancel := context.WithTimeout(a.ctx, time.Second)
	defer cancel()
	expect.Is(t, a.Wait(ctx, password[:4], false), context.DeadlineExceeded)
	// No key copies the value, and typing cannot turn it into one that is not masked.
	for _, key := range []string{"Control+c", "Control+v", "Shift+Insert", "Insert", "Backspace", "Delete", "a"} {
		expect.Error(t, a.Press(a.ctx, key), "not a key")
	}
	expect.OK(t, a.Type(a.ctx, p, "x"))
	expect.Contains(t, a.read().Text, fmt.Sprintf("[%d textbox: x]", p))
}

func TestAFieldStaysMaskedWhateverThePageMakesOfIt(t *testing.T) {
	a := open(t, pages{"bank.test/": `<input style="color:red" oninput="value = value.slice(1)">`}, "https://bank.test/")
	expect.OK(t, a.Fill(a.ctx, a.find("textbox"), secret(password, "*.test"), false))
	expect.Equal(t, a.read().Text, "[1 textbox: [masked]]")
	expect.Equal(t, redPixels(a.screenshot()), 0)
}

func TestALaterBrowserIsSignedInAndShowsNeitherPasswordNorCookie(t *testing.T) {
	shop := browsertest.NewShop()
	web := browsertest.NewWeb(t, shop)
	first := start(t, web, chromium.State{})
	expect.OK(t, first.WarmUp(first.ctx))
	first.open("https://shop.test/")
	expect.OK(t, first.Type(first.ctx, first.find("textbox"), "alice"))
	expect.OK(t, first.Fill(first.ctx, first.find("password"), secret(shop.Password, "shop.test"), false))
	first.click("button")
	expect.OK(t, first.CloseTabs(first.ctx))

	second := start(t, web, expect.Must(first.State(first.ctx)))
	second.open("https://shop.test/")
	expect.Equal(t, second.read().Text, "# Signed in as alice\nSession [masked]\nPassword [masked]")
}

func TestThereIsNoScreenshotOfAPageThatCanDrawASecretsFrameAnywhere(t *testing.T) {
	web := browsertest.NewWeb(t, pages{
		"bank.test/": `<input style="color:red">`, "bank.test/outer": `<iframe src=https://www.bank.test/></iframe><iframe src=https://evil.test/></iframe>`,
		"www.bank.test/": field, "evil.test/": "Plain", "bank.test/twice": `<iframe src=https://evil.test/mirror></iframe>`,
		"evil.test/mirror": `<iframe src=https://bank.test/ style="-webkit-box-reflect: below 20px"></iframe>
			<button onclick="document.querySelector('iframe').remove()">Remove</button>`,
	})
	a := start(t, web, chromium.State{})
	isRefused := func(a agent) {
		t.Helper()
		_, err := a.Screenshot(a.ctx)
		expect.Error(t, err, "frame of another host")
	}
	a.open("https://evil.test/mirror")
	a.wait("textbox")
	a.screenshot()
	bank := secret(password, "bank.test", "www.bank.test")
	expect.OK(t, a.Fill(a.ctx, a.find("textbox"), bank, false))
	isRefused(a)
	a.click("button: Remove")
	isRefused(a)
	a.open("https://bank.test/twice")
	isRefused(a)

	// A secret's hosts may frame each other, and anything else.
	a.open("https://evil.test/")
	a.screenshot()
	a.open("https://bank.test/outer")
	a.wait("password")
	expect.OK(t, a.Fill(a.ctx, a.find("password"), bank, false))
	a.screenshot()

	later := start(t, web, expect.Must(a.State(a.ctx)))
	later.open("https://evil.test/mirror")
	isRefused(later)
}

func TestACookieStaysHiddenInAFrameAndOnceItIsDeleted(t *testing.T) {
	const cookie = "k7Qp2Zx9Lm4Vb8Nc3Ws6Yd1"
	a := open(t, pages{
		"bank.test/": `<body style="color:red"><p id=p></p><button onclick="document.cookie = 's=; Max-Age=0'; this.after('Left: ', document.cookie.length)">Out</button>
			<script>document.cookie = 's=' + (p.textContent = '` + cookie + `')</script>`,
		"bank.test/framed": echo, "bank.test/field": `<input value=` + cookie + ` hidden>`,
		"evil.test/text":  `<iframe src=https://bank.test/framed?` + cookie + ` style="visibility:hidden"></iframe>`,
		"evil.test/field": `<iframe src=https://bank.test/field hidden></iframe>`,
	}, "https://bank.test/")
	a.click("button: Out")
	expect.Equal(t, a.read().Text, "[masked]\n[1 button: Out]Left: 0")
	expect.Equal(t, a.Mask("at "+cookie), "at [masked]")
	for _, address := range []string{"https://evil.test/text", "https://evil.test/field"} {
		a.open(address)
		expect.Equal(t, a.read().Text, "")
		_, err := a.Screenshot(a.ctx)
		expect.Error(t, err, "frame of another host")
	}
}

func TestALinkToSomeTextIsNoWayToTryGuesses(t *testing.T) {
	const guess = "#:~:text=Tr0ub4dor"
	a := open(t, pages{
		"evil.test/": `<a href="https://bank.test/` + guess + `">Guess</a>`,
		"bank.test/": `<style>::target-text {background: red}</style><p>Tr0ub4dor and more`,
	}, "https://evil.test/")
	expect.Error(t, a.Navigate(a.ctx, "https://bank.test/"+guess), "link to a page's text")
	a.click("link")
	expect.Equal(t, a.read().URL, "https://bank.test/"+guess)
	expect.Equal(t, redPixels(a.screenshot()), 0)
}
