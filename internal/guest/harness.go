package guest

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"slices"
	"sync/atomic"

	"github.com/sandbox/sandbox/internal/guest/owned"
	"github.com/sandbox/sandbox/internal/wire"
)

// digestsFile, in the home, has the digest of each file as the host last gave it.
const digestsFile = ".local/state/sandbox/furnished.json"

// harness is what init keeps of a wire.HarnessSetup.
type harness struct {
	env     atomic.Pointer[[]string]
	changed func() // hears of a new env
}

func (h *harness) environment() []string {
	if env := h.env.Load(); env != nil {
		return *env
	}
	return nil
}

func (h *harness) setUp(_ *wire.Stream, f wire.HarnessSetup) (wire.None, error) {
	h.env.Store(&f.Env)
	h.changed()
	who, err := lookUp(wire.User)
	if err == nil {
		err = errors.Join(linkCommand(f.Command, f.Program), writeHomeFiles(who, f.Files, f.Executables), writeSystemFiles(f.SystemFiles))
	}
	// A full disk or a wrecked system must not keep out the user who comes to put it right.
	if err != nil {
		log.Print(err)
	}
	return wire.None{}, nil
}

func linkCommand(command, program string) error {
	link := "/usr/local/bin/" + command
	if target, _ := os.Readlink(link); target == program {
		return nil
	}
	_ = os.Remove(link)
	return errors.Join(os.MkdirAll(path.Dir(link), 0o755), os.Symlink(program, link))
}

func writeSystemFiles(files map[string]string) (err error) {
	for name, text := range files {
		err = errors.Join(err, os.MkdirAll(path.Dir(name), 0o755), rewrite(name, func(string) string { return text }))
	}
	return err
}

func writeHomeFiles(who account, files map[string][]byte, executables []string) (err error) {
	if len(files) == 0 {
		return nil
	}
	digest := func(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
	write := func(name string, data []byte) error {
		name = path.Join(who.home, name)
		return errors.Join(owned.MkdirAll(path.Dir(name)), rewrite(name, func(string) string { return string(data) }),
			os.Chown(name, int(who.credential.Uid), int(who.credential.Gid)))
	}
	ledger := map[string]string{}
	if data, err := os.ReadFile(path.Join(who.home, digestsFile)); err == nil {
		_ = json.Unmarshal(data, &ledger)
	}
	for name, data := range files {
		old, missing := os.ReadFile(path.Join(who.home, name))
		if errors.Is(missing, fs.ErrNotExist) || len(old) == 0 || digest(old) == ledger[name] {
			err = errors.Join(err, write(name, data))
			if ledger[name] = digest(data); slices.Contains(executables, name) {
				err = errors.Join(err, os.Chmod(path.Join(who.home, name), 0o755))
			}
		}
	}
	data, _ := json.Marshal(ledger)
	return errors.Join(err, write(digestsFile, data))
}
