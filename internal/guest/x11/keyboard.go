package x11

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jezek/xgb/xproto"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	shiftKey    wire.Keysym = 0xffe1
	capsLockKey wire.Keysym = 0xffe5
	// burst is how many keys a program may fall behind by.
	burst = 64
)

// keyboard types characters that its layout lacks by mapping them to unused keycodes for a while.
type keyboard struct {
	*Display
	plain, shifted map[wire.Keysym]xproto.Keycode
	spare          []xproto.Keycode
	lent           []wire.Keysym // to the first spare keys
}

func (d *Display) keyboard() (*keyboard, error) {
	setup := xproto.Setup(d.conn)
	layout, err := xproto.GetKeyboardMapping(d.conn, setup.MinKeycode, byte(setup.MaxKeycode-setup.MinKeycode+1)).Reply()
	if err != nil {
		return nil, err
	}
	k := &keyboard{Display: d, plain: map[wire.Keysym]xproto.Keycode{}, shifted: map[wire.Keysym]xproto.Keycode{}}
	code := setup.MinKeycode
	for meanings := range slices.Chunk(layout.Keysyms, max(2, int(layout.KeysymsPerKeycode))) {
		// To a browser, the lowest code is no key at all.
		if slices.Max(meanings) == 0 && code != setup.MinKeycode {
			k.spare = append(k.spare, code)
		}
		for level, codes := range []map[wire.Keysym]xproto.Keycode{k.plain, k.shifted} {
			if sym := wire.Keysym(meanings[level]); sym != 0 && codes[sym] == 0 && k.shifted[sym] == 0 {
				codes[sym] = code
			}
		}
		code++
	}
	return k, nil
}

// play presses each chord in turn, with Caps Lock off meanwhile.
func (k *keyboard) play(stop context.Context, chords [][]wire.Keysym) error {
	state, err := xproto.QueryPointer(k.conn, k.root).Reply()
	if err != nil {
		return err
	}
	capsLock := []wire.Keysym{capsLockKey}
	if state.Mask&xproto.ModMaskLock != 0 && !slices.ContainsFunc(chords, func(chord []wire.Keysym) bool { return slices.Equal(chord, capsLock) }) {
		k.hold(capsLock, func() {})
		defer k.hold(capsLock, func() {})
	}
	for len(chords) > 0 {
		n, err := k.lend(chords[:min(len(chords), burst)])
		if err = cmp.Or(err, context.Cause(stop)); err != nil {
			return err
		}
		for _, chord := range chords[:n] {
			k.hold(chord, func() {})
		}
		if chords = chords[n:]; len(chords) > 0 {
			k.catchUp()
		}
	}
	return nil
}

// lend maps the unused keycodes afresh, for as many chords as they suffice for,
// and returns how many that is.
func (k *keyboard) lend(chords [][]wire.Keysym) (n int, err error) {
	var lacking []wire.Keysym
	for ; n < len(chords); n++ {
		more := slices.Clone(lacking)
		for _, sym := range chords[n] {
			if k.plain[sym] == 0 && k.shifted[sym] == 0 && !slices.Contains(more, sym) {
				more = append(more, sym)
			}
		}
		if len(more) > len(k.spare) {
			break
		}
		lacking = more
	}
	if n == 0 {
		return 0, errors.New("the desktop's keyboard has no spare key to type that with")
	}
	k.bind(lacking)
	if len(lacking) > 0 {
		// Chromium can drop a key that arrives together with the news of its meaning.
		k.settle(remapTimeout)
	}
	return n, nil
}

// bind gives the first spare keys these meanings, and the others none.
func (k *keyboard) bind(syms []wire.Keysym) {
	for i := range max(len(syms), len(k.lent)) {
		meanings := make([]xproto.Keysym, 2)
		if i < len(syms) {
			meanings[0], meanings[1] = xproto.Keysym(syms[i]), xproto.Keysym(syms[i])
		}
		xproto.ChangeKeyboardMapping(k.conn, 1, k.spare[i], 2, meanings)
	}
	k.lent = syms
}

// catchUp must run before mapped keycodes change, since a program looks a key up only when it handles the event.
func (k *keyboard) catchUp() {
	if len(k.lent) > 0 {
		k.settle(remapTimeout)
	} else {
		k.settle(gestureTimeout)
	}
}

// hold keeps a chord pressed while meanwhile runs. Its keys exist or have been lent.
func (k *keyboard) hold(chord []wire.Keysym, meanwhile func()) {
	var codes []xproto.Keycode
	for _, sym := range chord {
		if at := slices.Index(k.lent, sym); at >= 0 {
			codes = append(codes, k.spare[at])
		} else if code, ok := k.plain[sym]; ok {
			codes = append(codes, code)
		} else {
			codes = append(codes, k.plain[shiftKey], k.shifted[sym])
		}
	}
	codes = slices.Compact(codes)
	for _, code := range codes {
		k.fake(xproto.KeyPress, byte(code))
	}
	meanwhile()
	for _, code := range slices.Backward(codes) {
		k.fake(xproto.KeyRelease, byte(code))
	}
}
