package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/paste"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/termkeys"
)

// holdTimeout is how long the beginning of a paste, or of the detach keys, is kept from a guest.
const holdTimeout = time.Second

var errDetached = errors.New("detached")

// keyboard is a terminal's input as a guest gets it: with pictures in place of their paths, and without any detach keys.
type keyboard struct {
	from     io.Reader
	file     *os.File // behind from
	pictures paste.Filter
	// detach, if set, is called after the keys.
	detach func()
	keys   termkeys.Detector

	unread  []byte
	isFound bool
}

// newKeyboard reads t for p, which runs commandLine.
func (a *app) newKeyboard(ctx context.Context, t *terminal, p *sandbox.Process, commandLine string) *keyboard {
	k := &keyboard{from: t, file: t.in, pictures: paste.Filter{
		Home: a.env.Get("HOME"), IsPlanted: t.mayHaveCopied,
		Send: func(picture paste.Picture) (string, error) { return p.SendPicture(ctx, picture) },
		Warn: func(err error) { a.advise("the picture was not sent: " + err.Error()) },
	}}
	k.pictures.Clipboard = func() (paste.Picture, error) {
		if !p.IsHarness(commandLine) { // other programs have their own use for the key
			return paste.Picture{}, nil
		}
		return paste.FromClipboard(ctx, a.env)
	}
	return k
}

func (k *keyboard) Read(p []byte) (int, error) {
	for len(k.unread) == 0 {
		if k.isFound { // and what was typed before has been sent
			k.detach()
			return 0, errDetached
		}
		if (k.keys.IsHolding() || k.pictures.IsHolding()) && !k.hasInputWithin(holdTimeout) {
			k.unread = append(k.keys.Release(), k.pictures.Release()...)
			break
		}
		n, err := k.from.Read(p)
		if err != nil {
			return 0, err
		}
		if k.unread = k.pictures.Filter(p[:n]); k.detach != nil {
			k.unread, k.isFound = k.keys.Filter(k.unread)
		}
	}
	n := copy(p, k.unread)
	k.unread = k.unread[n:]
	return n, nil
}

func (k *keyboard) hasInputWithin(timeout time.Duration) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(k.file.Fd()), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return ready != 0
		}
	}
}
