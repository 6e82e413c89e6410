package memory_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/objstore"
)

func (r replica) encrypt() memory.Synced {
	r.t.Helper()
	result, err := r.Push(r.t.Context(), memory.SyncOptions{Protection: memory.Protection{Encrypt: true}})
	memorytest.Check(r.t, err)
	return result
}

// objects returns all that a remote holds, by key.
func objects(t *testing.T, r memorytest.Remote) map[string][]byte {
	t.Helper()
	all := map[string][]byte{}
	for _, o := range list(t, r, "") {
		body := expect.Must(storeOf(t, r).Open(t.Context(), o.Key))
		all[o.Key] = expect.Must(io.ReadAll(body))
		expect.OK(t, body.Close())
	}
	return all
}

func allSealed(t *testing.T, r memorytest.Remote) {
	t.Helper()
	for key, data := range objects(t, r) {
		if strings.HasPrefix(key, "bundles/") && !bytes.HasPrefix(data, []byte("age-encryption.org/v1\n")) {
			t.Errorf("%s is in the clear", key)
		}
	}
}

func TestACloneThatWasThereBeforeGoesOnEncrypted(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, r memorytest.Remote) {
		first := start(t, r, nil)
		first.push()
		second := clone(t, r).write("b.md", "b")
		expect.OK(t, storeOf(t, r).Put(t.Context(), "bundles/another-0000000009-series.bundle", strings.NewReader("clear"), objstore.Any))
		first.write("a.md", "a").encrypt()
		allSealed(t, r)
		for i := range 20 { // through a compaction
			second.write("b.md", strings.Repeat("b", i)).push()
		}
		allSealed(t, r)
		clone(t, r).holds("a.md", "a", "b.md", strings.Repeat("b", 19))

		expect.OK(t, storeOf(t, r).Delete(t.Context(), "manifest.json"))
		second.push()
		allSealed(t, r)
		first.pull()
	})
}

func TestAStrangersRemoteIsRefused(t *testing.T) {
	t.Parallel()
	for cause, push := range map[string]func(replica) memory.Synced{
		"is no longer encrypted":        replica.push,
		"someone who could not read it": replica.encrypt, // to the same public key
	} {
		r := memorytest.Directory(t)
		ours := start(t, r, nil)
		ours.encrypt()
		expect.OK(t, storeOf(t, r).Delete(t.Context(), "manifest.json"))
		push(start(t, r, map[string]string{"planted.md": "theirs"}))
		_, err := ours.Pull(t.Context(), memory.SyncOptions{})
		fails(t, err, cause)
		_, err = ours.Push(t.Context(), memory.SyncOptions{})
		fails(t, err, cause)
		expect.Equal(t, ours.files()["planted.md"], "")
		ours.encrypt()
		allSealed(t, r)
		ours.pull()
	}
}

func TestDamageToASealedBundleIsNamed(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	start(t, r, nil).encrypt()
	key := list(t, r, "bundles/")[0].Key
	sound := objects(t, r)[key]
	for _, at := range []int{0, 40, len(sound) - 1} {
		data := bytes.Clone(sound)
		data[at] ^= 1
		expect.OK(t, storeOf(t, r).Put(t.Context(), key, bytes.NewReader(data), objstore.Any))
		_, err := memory.Pull(t.Context(), newPlace(t, r), memory.SyncOptions{})
		fails(t, err, key+" is damaged")
	}
}

func TestADroppedRecipientCannotBePutBack(t *testing.T) {
	t.Parallel()
	r := memorytest.Directory(t)
	sealTo := func(v replica, recipients ...string) *memory.Encryption {
		return expect.Must(v.Push(t.Context(), memory.SyncOptions{Protection: memory.Protection{Encrypt: true, Recipients: recipients}})).Encryption
	}
	ours := start(t, r, nil)
	own, leaver := ours.encrypt().Encryption.Recipients[0], expect.Must(age.GenerateX25519Identity()).Recipient().String()
	sealTo(ours, own, leaver)
	other, before := clone(t, r), objects(t, r)
	expect.Equal(t, sealTo(ours, own).Dropped, []string{leaver})
	expect.Equal(t, other.pull().Encryption.Recipients, []string{own})

	for key, data := range before {
		expect.OK(t, storeOf(t, r).Put(t.Context(), key, bytes.NewReader(data), objstore.Any))
	}
	for _, v := range []replica{ours, other} {
		_, err := v.Push(t.Context(), memory.SyncOptions{})
		fails(t, err, "put back to an earlier state")
	}
	expect.Equal(t, ours.encrypt().Encryption.Recipients, []string{own})
	other.push()
}
