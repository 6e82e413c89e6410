package browser

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/tools"
)

func asJSON[T any](v T) tools.Result {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // these types always encode
	return tools.Result{Text: text.String()}
}

func describeLease(l Lease) string {
	identity := "no identity"
	if l.Write {
		identity = "saves " + l.Identity
	} else if l.Identity != "" {
		identity = "reads " + l.Identity
	}
	return fmt.Sprintf("lease %s: %s, ends in %v\n", l.ID, identity, l.left())
}

func describeView(v chromium.View, isJSON bool) string {
	if isJSON {
		return asJSON(v).Text
	}
	var text strings.Builder
	fmt.Fprintf(&text, "url: %s\n", v.URL)
	if v.Title != "" {
		fmt.Fprintf(&text, "title: %s\n", v.Title)
	}
	if v.Tabs > 1 {
		fmt.Fprintf(&text, "tab: %d, one of %d\n", v.Tab, v.Tabs)
	}
	if v.Parts > 1 {
		fmt.Fprintf(&text, "part: %d of %d; `tools browser read --part N` gives another\n", v.Part, v.Parts)
	}
	for _, note := range v.Notes {
		fmt.Fprintf(&text, "note: %s\n", note)
	}
	if v.Text != "" {
		fmt.Fprintf(&text, "\n%s\n", strings.TrimSuffix(v.Text, "\n"))
	}
	return text.String()
}

func describeTabs(tabs []chromium.Tab, isJSON bool) (text string) {
	if isJSON {
		return asJSON(tabs).Text
	}
	for _, tab := range tabs {
		if text += fmt.Sprintf("%d %s", tab.Number, tab.URL); tab.Current {
			text += " (current)"
		}
		text += "\n"
	}
	return text
}

// denials describes the gateway's denials that the agent has not yet been told of.
func (l *lease) denials() (text string) {
	const most = 5
	now := time.Now()
	entries := l.machine.Denials(l.deniedSince)
	l.deniedSince = now
	for i, e := range entries {
		if i == most {
			return text + fmt.Sprintf("and %d more\n", len(entries)-most)
		}
		line := fmt.Sprintf("denied %s: %s", e.Target(), e.Reason)
		if e.Cure != "" {
			line += "; to allow it, the user runs: " + e.Cure
		}
		text += l.browser.Mask(line) + "\n"
	}
	return text
}
