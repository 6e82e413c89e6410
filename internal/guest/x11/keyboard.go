package x11

import (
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

// keyboard types what its layout lacks by lending a meaning to keys that have none.
type keyboard struct {
	*Display
	plain, shifted map[wire.Keysym]xproto.Keycode
	free, lent     []xproto.Keycode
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
			k.free = append(k.free, code)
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
func (k *keyboard) play(stop context.Context, chords [][]wire.Keysym) (err error) {
	state, err := xproto.QueryPointer(k.conn, k.root).Reply()
	if err != nil {
		return err
	}
	capsLock := []wire.Keysym{capsLockKey}
	if state.Mask&xproto.ModMaskLock != 0 && !slices.ContainsFunc(chords, func(chord []wire.Keysym) bool { return slices.Equal(chord, capsLock) }) {
		_ = k.hold(capsLock, func() {})
		defer func() { _ = k.hold(capsLock, func() {}) }()
	}
	for i := 0; i < len(chords) && err == nil; i++ {
		if i%burst == burst-1 {
			k.settle(briefly)
		}
		if err = context.Cause(stop); err == nil {
			err = k.hold(chords[i], func() {})
		}
	}
	return err
}

// hold keeps a chord pressed while meanwhile runs.
func (k *keyboard) hold(chord []wire.Keysym, meanwhile func()) error {
	if len(chord) > len(k.free) && slices.ContainsFunc(chord, k.lacks) {
		k.giveBack()
	}
	var codes []xproto.Keycode
	for _, sym := range chord {
		if k.lacks(sym) {
			if len(k.free) == 0 {
				return errors.New("the desktop's keyboard has no spare key to type that with")
			}
			code := k.free[0]
			k.free, k.lent, k.plain[sym] = k.free[1:], append(k.lent, code), code
			k.bind(code, sym)
		}
		if code, ok := k.plain[sym]; ok {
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
	return nil
}

func (k *keyboard) lacks(sym wire.Keysym) bool { return k.plain[sym] == 0 && k.shifted[sym] == 0 }

func (k *keyboard) bind(code xproto.Keycode, sym wire.Keysym) {
	xproto.ChangeKeyboardMapping(k.conn, 1, code, 2, []xproto.Keysym{xproto.Keysym(sym), xproto.Keysym(sym)})
}

// giveBack frees the keys that were lent. A program looks a key up only when it
// gets round to it, so that must come first.
func (k *keyboard) giveBack() {
	if len(k.lent) == 0 {
		k.settle(briefly)
		return
	}
	k.settle(patiently)
	for sym, code := range k.plain {
		if slices.Contains(k.lent, code) {
			delete(k.plain, sym)
			k.bind(code, 0)
		}
	}
	k.free, k.lent = append(k.free, k.lent...), nil
}
