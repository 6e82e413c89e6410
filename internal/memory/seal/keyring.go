package seal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
)

// IdentityVariable names a file of private keys.
const IdentityVariable = "SANDBOX_MEMORY_IDENTITY"

// ErrNoKey reports data that none of the user's keys decrypts.
var ErrNoKey = errors.New("no key here opens it")

// Keyring is the user's private keys. It reads none until one is needed.
type Keyring struct {
	// Env says where the default key files are.
	Env config.Env
	// Named is a key file that the user gave for this command. It is an error if it is unusable.
	Named string
	// Remembered is the key file that worked before. It is tried before the default files.
	Remembered string
	// Passphrase, if set, asks for the passphrase of an SSH key.
	Passphrase func(file string) ([]byte, error)
	// Used is the key file that last decrypted something.
	Used string

	read map[string][]age.Identity
}

func (k *Keyring) ownKeyFile() (string, error) {
	dir, err := k.Env.ConfigDir()
	return filepath.Join(dir, "memory.key"), err
}

func (k *Keyring) files() []string {
	files := []string{k.Named, k.Env.Get(IdentityVariable), k.Remembered}
	if own, err := k.ownKeyFile(); err == nil {
		files = append(files, own)
	}
	if home := k.Env.Get("HOME"); home != "" {
		files = append(files, filepath.Join(home, ".ssh", "id_ed25519"), filepath.Join(home, ".ssh", "id_rsa"))
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// Decrypt returns the plaintext of sealed. Reading from it can also report corruption.
func (k *Keyring) Decrypt(sealed io.Reader) (io.Reader, error) { return age.Decrypt(sealed, finder{k}) }

// Open is Decrypt in memory.
func (k *Keyring) Open(sealed []byte) ([]byte, error) {
	r, err := k.Decrypt(bytes.NewReader(sealed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// finder is the age.Identity that tries each file in turn.
type finder struct{ *Keyring }

func (f finder) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	var tried []string
	for _, file := range f.files() {
		identities, err := f.identities(file)
		if named := file == f.Named || file == f.Env.Get(IdentityVariable); err != nil && named {
			return nil, hint.With(fmt.Errorf("%w: %w", ErrNoKey, err), "name a file that age-keygen or ssh-keygen made")
		}
		for _, identity := range identities {
			var key []byte
			if key, err = identity.Unwrap(stanzas); err == nil {
				f.Used = file
				return key, nil
			}
		}
		if errors.Is(err, age.ErrIncorrectIdentity) {
			tried = append(tried, file+": not a recipient")
		} else if !errors.Is(err, fs.ErrNotExist) {
			tried = append(tried, err.Error())
		}
	}
	err := hint.WithDetail(ErrNoKey, strings.Join(slices.Compact(tried), "\n"))
	return nil, hint.With(err, "name a recipient's private key with `sandbox memory pull --identity FILE` or in %s", IdentityVariable)
}

func (k *Keyring) identities(file string) ([]age.Identity, error) {
	if identities, ok := k.read[file]; ok {
		return identities, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	identities, err := k.parse(file, data)
	if err != nil {
		return nil, fmt.Errorf("%s holds no private key that age can use", file) // the cause may quote it
	}
	if k.read == nil {
		k.read = map[string][]age.Identity{}
	}
	k.read[file] = identities
	return identities, nil
}

func (k *Keyring) parse(file string, data []byte) ([]age.Identity, error) {
	if !bytes.Contains(data, []byte("-----BEGIN")) {
		return age.ParseIdentities(bytes.NewReader(data))
	}
	identity, err := agessh.ParseIdentity(data)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		identity, err = agessh.NewEncryptedSSHIdentity(locked.PublicKey, data, func() ([]byte, error) {
			if k.Passphrase == nil {
				return nil, fmt.Errorf("%s has one, and there is no terminal to ask at", file)
			}
			return k.Passphrase(file)
		})
	}
	return []age.Identity{identity}, err
}

// Include returns r, with the user's own key added unless a key of r is usable here
// without a passphrase, since a sandbox pushes unattended. The user's key is
// generated on first use. Afterwards, Used is the key file to back up.
func (k *Keyring) Include(ctx context.Context, r Recipients) (Recipients, error) {
	unattended := Keyring{Env: k.Env, Named: k.Named, Remembered: k.Remembered}
	if k.Named != "" {
		if _, err := unattended.identities(k.Named); err != nil {
			return nil, hint.With(err, "name a file that age-keygen or ssh-keygen made")
		}
	}
	opens := func() bool {
		sealed, err := r.Seal(nil)
		if err == nil {
			_, err = unattended.Open(sealed)
		}
		k.Used = unattended.Used
		return err == nil
	}
	if opens() {
		return r, nil
	}
	file := k.Named
	if len(r) > 0 || publicKey(unattended.read[file]) == "" {
		var err error
		if file, err = k.makeOwnKey(ctx); err != nil {
			return nil, err
		}
	}
	identities, err := unattended.identities(file)
	if err != nil {
		return nil, hint.With(err, "put back your copy of it, or move it away to get a new key")
	}
	if r = r.With(publicKey(identities)); !opens() {
		return nil, hint.With(fmt.Errorf("the key in %s cannot join these recipients", file), "name the private key of one of them with --identity")
	}
	return r, nil
}

// publicKey returns the recipient of the first identity, if that is age's own kind.
func publicKey(identities []age.Identity) string {
	if len(identities) > 0 {
		switch identity := identities[0].(type) {
		case *age.X25519Identity:
			return identity.Recipient().String()
		case *age.HybridIdentity:
			return identity.Recipient().String()
		}
	}
	return ""
}

// makeOwnKey never replaces a key, which may be the only one that decrypts some remote.
func (k *Keyring) makeOwnKey(ctx context.Context) (string, error) {
	file, err := k.ownKeyFile()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return "", err
	}
	lock, err := flock.Wait(ctx, file+".lock", flock.Exclusive, nil)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	text := fmt.Sprintf("# Opens the encrypted remotes of `sandbox memory`.\n# public key: %s\n%s\n", identity.Recipient(), identity)
	return file, durable.WriteFile(file, []byte(text), 0o600)
}
