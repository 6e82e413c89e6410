package browser

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/secrets"
)

func newHome(t *testing.T) Home {
	return Home{secrets.Store{Home: t.TempDir()}}
}

func TestFiveLeasesAndOneWriter(t *testing.T) {
	home := newHome(t)
	race := func(want Lease) (won []*Slot) {
		var mu sync.Mutex
		var racers sync.WaitGroup
		for range 20 {
			racers.Go(func() {
				slot, err := home.Take(t.Context(), want)
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					won = append(won, slot)
				} else if !errors.Is(err, ErrBusy) {
					t.Error(err)
				}
			})
		}
		racers.Wait()
		return won
	}
	writers := race(Lease{Sandbox: "one", Identity: "work", Write: true})
	expect.Equal(t, len(writers), 1)
	readers := race(Lease{Sandbox: "two", Identity: "work"})
	expect.Equal(t, len(readers), MaxLeases-1)

	_, err := home.Take(t.Context(), Lease{Identity: "work", Write: true})
	expect.Error(t, err, "work has a writer, which is lease "+writers[0].ID+" of the sandbox one")
	_, err = home.Take(t.Context(), Lease{})
	expect.Error(t, err, "all 5 are in use")
	expect.Equal(t, strings.Count(hint.Detail(err), "of the sandbox two"), 4)
	expect.Error(t, home.Remove(t.Context(), "work"), "in use")

	// A kill closes the file, and does nothing else.
	expect.Files{"vm/link.sock": ""}.Write(t, writers[0].Dir())
	expect.OK(t, writers[0].file.Close())
	next := expect.Must(home.Take(t.Context(), Lease{Identity: "work", Write: true}))
	_, err = os.Stat(next.Dir())
	expect.Is(t, err, os.ErrNotExist)
	for _, slot := range append(readers, next) {
		slot.Free()
	}
	expect.Equal(t, expect.Tree(t, home.path("leases")), expect.Files{})
}

func TestAnIdentityIsEncryptedAndStaysWhole(t *testing.T) {
	home, ctx := newHome(t), t.Context()
	reader := expect.Must(home.Take(ctx, Lease{Identity: "work"}))
	_, err := reader.Load(ctx)
	expect.Is(t, err, ErrNoIdentity)

	writer := expect.Must(home.Take(ctx, Lease{Identity: "work", Write: true}))
	expect.Equal(t, expect.Must(writer.Load(ctx)), chromium.State{})
	state := chromium.State{
		Cookies: []devtools.Cookie{{Name: "session", Value: "private-cookie", Domain: ".private.test"}},
		Storage: map[string]chromium.Items{"https://www.private.test": {{`"k"`, `"private-item"`}}}, Filled: []string{"private-password"},
	}
	expect.Files{".work.json.123": "a killed writer's draft"}.Write(t, home.path("identities"))
	expect.OK(t, writer.Save(ctx, state))
	expect.Error(t, reader.Save(ctx, chromium.State{}), "may not write")
	expect.Equal(t, len(expect.Tree(t, home.path("identities"))), 1)
	file := expect.Must(durable.ReadJSON[identityFile](home.identityPath("work"), identityVersion))
	if all := fmt.Sprint(expect.Tree(t, home.Secrets.Home), string(file.Sealed)); strings.Contains(all, "private") {
		t.Fatal(all)
	}
	expect.Equal(t, home.Identities(ctx)[0].Sites, []string{"private.test", "www.private.test"})

	large := chromium.State{Filled: []string{strings.Repeat("x", 2*expect.Room)}}
	expect.Error(t, expect.OnFullDisk(t, func() error { return writer.Save(ctx, large) }), "file too large")
	expect.Equal(t, expect.Must(reader.Load(ctx)), state)

	// What cannot be read must not be taken for a new identity, and be overwritten.
	file.Sealed[len(file.Sealed)-1] ^= 1
	expect.OK(t, durable.WriteJSON(home.identityPath("work"), file))
	_, err = writer.Load(ctx)
	expect.Error(t, err, "the identity work is damaged")
	file.Version++
	expect.OK(t, durable.WriteJSON(home.identityPath("work"), file))
	_, err = writer.Load(ctx)
	expect.Is(t, err, durable.ErrNewer)

	reader.Free()
	writer.Free()
	expect.OK(t, home.Remove(ctx, "work"))
	expect.Is(t, home.Remove(ctx, "work"), ErrNoIdentity)
	for _, name := range []string{"", "../secrets/secrets", ".hidden", "Work", "a/b"} {
		expect.Error(t, home.Remove(ctx, name), "cannot name an identity")
	}
}
