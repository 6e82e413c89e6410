package cli

import (
	"os"
	"os/exec"
	"path/filepath"
)

// ownPath returns how another program's settings should name this one.
func ownPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	// A link on the PATH outlives the upgrade that removes its target.
	if link, err := exec.LookPath(filepath.Base(os.Args[0])); err == nil {
		if target, _ := filepath.EvalSymlinks(link); target == self {
			self = link
		}
	}
	return self, nil
}

// ownEnvironment returns the variables for those settings, since an editor or an
// MCP client does not inherit those of the user's shell. None can hold a credential.
func (a *app) ownEnvironment() map[string]string {
	env := map[string]string{}
	// The caller has found a sandbox, so these are known.
	env["SANDBOX_HOME"], _ = a.env.Home()
	env["SANDBOX_CACHE"], _ = a.env.Cache()
	for _, name := range []string{"SANDBOX_DRIVER", "SANDBOX_FIRECRACKER", "SANDBOX_KEYRING", "SANDBOX_BOOT_TIMEOUT", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "AWS_PROFILE"} {
		if value := a.env.Get(name); value != "" {
			env[name] = value
		}
	}
	for _, name := range []string{"SANDBOX_CONFIG", "SANDBOX_MEMORY"} {
		if path := a.env.Get(name); path != "" {
			env[name] = a.env.Abs(path)
		}
	}
	return env
}
