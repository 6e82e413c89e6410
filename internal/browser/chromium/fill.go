package chromium

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

const maxSecret = 1 << 10

// ErrForeign reports a field that a secret may not go into.
var ErrForeign = errors.New("was not filled")

// Hosts lists the hosts that one secret may be sent to.
type Hosts []policy.Pattern

func withHosts(list []Hosts, hosts Hosts) []Hosts {
	if slices.ContainsFunc(list, func(other Hosts) bool { return slices.Equal(other, hosts) }) {
		return list
	}
	return append(list, hosts)
}

// hostOf returns the host and port of an origin, and whether a connection to it is private,
// because it uses TLS or never leaves this machine.
func hostOf(site string) (target policy.Target, isPrivate bool) {
	u, err := url.Parse(site)
	if err != nil {
		return target, false
	}
	if target.Addr, err = netip.ParseAddr(u.Hostname()); err != nil {
		target.Name, _ = policy.Canonical(u.Hostname())
	}
	target.Port = map[string]uint16{"http": 80, "https": 443}[u.Scheme]
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil {
		target.Port = uint16(port)
	}
	return target, u.Scheme == "https" || u.Scheme == "http" && target.Name == policy.HostName
}

// include reports whether site is one of h. A host without a port means port 443, as in the gateway.
func (h Hosts) include(site string) bool {
	target, isPrivate := hostOf(site)
	return slices.ContainsFunc(h, func(host policy.Pattern) bool {
		return host.Matches(target) && (host.Port != 0 || target.Port == 443 || !isPrivate)
	})
}

// checkSite returns an error unless s may be filled into a field of site.
func checkSite(s spec.Secret, site string) error {
	switch _, isPrivate := hostOf(site); {
	case site == "":
		return fmt.Errorf("%s %w: the field is in a frame that belongs to no host", s.Name, ErrForeign)
	case !Hosts(s.Hosts).include(site):
		err := fmt.Errorf("%s %w: the field belongs to %+q, and the secret to %v", s.Name, ErrForeign, site, s.Hosts)
		return hint.With(err, "this page may only look like the real one; open the secret's own host")
	case !isPrivate:
		return hint.With(fmt.Errorf("%s %w: %+q is plain http", s.Name, ErrForeign, site), "open the page by https")
	}
	return nil
}

// Field returns an element's origin, and its ROLE "LABEL", as the latest View had them.
func (b *Browser) Field(number int) (site, name string, err error) {
	e, err := b.element(number)
	return e.site, e.name, err
}

const originOf script[devtools.None, string] = `function () { return self.origin; }`

type filling struct {
	Value        string `json:"value"`
	PasswordOnly bool   `json:"passwordOnly"`
}

// fillField sets the value in one step, since a change of focus could divert keystrokes. It
// refuses a field that would truncate the value, or quote it in a validation bubble that no
// snapshot shows, as in "hunter2 is missing an @".
const fillField script[filling, problem] = `function ({value, passwordOnly}) {
	this.focus();
	if (this.localName !== 'input' || !/^(password|text|email|tel)$/.test(this.type) || this.ownerDocument !== document) return 'not field';
	if (passwordOnly && this.type !== 'password') return 'not password';
	if (this.disabled || this.readOnly) return 'disabled';
	const trial = Object.assign(document.createElement('input'), {type: this.type, value});
	if (trial.validity.typeMismatch || this.maxLength >= 0 && this.maxLength < value.length) return 'misfit';
	this.value = value;
	` + fireChangeEvents + `
	return '';
}`

// Fill puts a secret into a field, if the field's own frame is at one of the
// secret's hosts. From then on the value is masked. passwordOnly refuses any other
// kind of field, since a site may publish its text.
//
// The handle belongs to one document, whose origin cannot change: if the frame navigates after the
// check, the value goes nowhere.
func (b *Browser) Fill(ctx context.Context, number int, secret spec.Secret, passwordOnly bool) error {
	value := secret.Value
	if len(value) > maxSecret {
		return fmt.Errorf("%s is longer than the %d bytes that can be filled", secret.Name, maxSecret)
	}
	h, err := b.resolve(ctx, number)
	if err != nil {
		return err
	}
	site, err := originOf.on(ctx, h, devtools.None{})
	if err == nil {
		err = checkSite(secret, origin(site))
	}
	if err != nil {
		return err
	}
	// A compromised renderer could claim any origin, so ask the browser process too.
	info, err := devtools.GetTargetInfo.Call(ctx, b.root, h.target.ref())
	if err == nil {
		err = checkSite(secret, origin(info.TargetInfo.URL))
	}
	if err != nil {
		return err
	}
	if b.Hide(secret); !slices.Contains(b.filled, value) {
		b.filled = append(b.filled, value)
	}
	b.filledHosts = withHosts(b.filledHosts, secret.Hosts)
	p, err := fillField.on(ctx, h, filling{value, passwordOnly})
	if p == "" {
		b.fields[h.elementKey] = true
	}
	return h.explain(p, err)
}
