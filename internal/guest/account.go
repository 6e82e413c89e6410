package guest

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
)

// account is who a command runs as.
type account struct {
	name, home, shell string
	credential        syscall.Credential
}

// accounts remembers lookups for as long as the files behind them stay the
// same, which saves every command a good part of its start.
var accounts struct {
	sync.Mutex
	changed [2]unix.Timespec
	known   map[string]account
}

var accountFiles = [2]string{"/etc/passwd", "/etc/group"}

// lookUp finds a user by name or number, with an optional :GROUP.
func lookUp(spec string) (account, error) {
	var changed [2]unix.Timespec
	for i, file := range accountFiles {
		var stat unix.Stat_t
		_ = unix.Stat(file, &stat)
		changed[i] = stat.Ctim
	}
	accounts.Lock()
	defer accounts.Unlock()
	if accounts.known == nil || accounts.changed != changed {
		accounts.changed, accounts.known = changed, map[string]account{}
	}
	if a, ok := accounts.known[spec]; ok {
		return a, nil
	}
	a, err := readAccount(spec)
	if err == nil {
		accounts.known[spec] = a
	}
	return a, err
}

// readAccount takes a missing file as an empty one, as it is in an image that
// is still being built.
func readAccount(spec string) (account, error) {
	passwd, _ := os.ReadFile(accountFiles[0])
	group, _ := os.ReadFile(accountFiles[1])
	found, err := user.GetExecUser(spec, &user.ExecUser{Home: "/"}, bytes.NewReader(passwd), bytes.NewReader(group))
	if err != nil {
		return account{}, hint.With(fmt.Errorf("the sandbox has no user %q", spec), "give a name from its /etc/passwd, or a number")
	}
	a := account{name: strconv.Itoa(found.Uid), home: found.Home, shell: "/bin/sh"}
	a.credential = syscall.Credential{Uid: uint32(found.Uid), Gid: uint32(found.Gid)}
	for _, gid := range found.Sgids {
		a.credential.Groups = append(a.credential.Groups, uint32(gid))
	}
	entries, _ := user.ParsePasswdFilter(bytes.NewReader(passwd), func(u user.User) bool { return u.Uid == found.Uid })
	if len(entries) > 0 {
		a.name, a.shell = entries[0].Name, cmp.Or(entries[0].Shell, a.shell)
	}
	return a, nil
}
