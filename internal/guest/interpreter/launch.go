package interpreter

import (
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sandbox/sandbox/internal/guest/envd"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// kernelUser is as at E2B, where code may install packages for the whole system.
	kernelUser = "root"
	// placeholder is where a kernel's arguments take the file that names its sockets.
	placeholder = "{connection_file}"
	// shellPort and outputPort end the names of those sockets.
	shellPort, outputPort = 1, 2
	keptOutput            = 1000
)

//go:embed sandbox_kernel.py sandbox_charts.py
var scripts embed.FS

// findKernel returns the arguments that start a kernel for a language. They are nil for Python, which has ours.
func findKernel(language string) ([]string, error) {
	if language == python {
		return nil, nil
	}
	for _, prefix := range []string{"/root/.local", home + "/.local", "/usr/local", "/usr"} {
		files, _ := filepath.Glob(prefix + "/share/jupyter/kernels/*/kernel.json")
		for _, file := range files {
			var installed struct {
				Argv     []string
				Language string
			}
			if data, _ := os.ReadFile(file); json.Unmarshal(data, &installed) == nil && strings.EqualFold(installed.Language, language) && len(installed.Argv) > 0 {
				return installed.Argv, nil
			}
		}
	}
	return nil, refuse(http.StatusBadRequest, "the sandbox has no Jupyter kernel for %.40q; install one in it, or use commands.run", language)
}

// launchKernel does not wait for the kernel to answer.
func launchKernel(machine Machine, c *codeContext) (*kernel, error) {
	args, err := findKernel(c.Language)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("/run", "kernel-")
	if err != nil {
		return nil, err
	}
	k := &kernel{sockets: dir + "/socket", ended: make(chan struct{})}
	if k.process, err = startIn(machine, dir, c, args); err != nil {
		_ = os.RemoveAll(dir)
		return nil, refuse(http.StatusBadRequest, "start a kernel: %w", err)
	}
	k.process.EndInput()
	go func() {
		var last []byte
		exit := k.process.Wait(func(_ wire.Kind, data []byte) {
			last = append(last, data...)
			last = last[max(0, len(last)-keptOutput):]
		})
		how := fmt.Sprint("with status ", exit.Status)
		if exit.OutOfMemory {
			how = "as the sandbox ran out of memory"
		}
		_ = os.RemoveAll(dir)
		k.end, k.lastOutput = fmt.Errorf("the kernel ended %s, and the context has lost its variables", how), string(last)
		close(k.ended)
	}()
	return k, nil
}

func (k *kernel) kill() {
	k.process.Signal(syscall.SIGKILL)
	<-k.ended
}

func (k *kernel) hasEnded() bool {
	select {
	case <-k.ended:
		return true
	default:
		return false
	}
}

// startIn starts a kernel whose sockets are in dir. Only its user can enter that, so no message is signed.
func startIn(machine Machine, dir string, c *codeContext, args []string) (envd.Process, error) {
	if args == nil {
		if err := os.CopyFS(dir, scripts); err != nil {
			return nil, err
		}
		if args = []string{"python3", dir + "/sandbox_kernel.py", placeholder}; c.isDefault {
			args = append(args, "--preload")
		}
	}
	file := dir + "/connection.json"
	connection := fmt.Sprintf(`{"transport":"ipc","ip":"%s/socket","key":"","signature_scheme":"hmac-sha256",`+
		`"shell_port":%d,"iopub_port":%d,"stdin_port":3,"control_port":4,"hb_port":5}`, dir, shellPort, outputPort)
	if err := os.WriteFile(file, []byte(connection), 0o600); err != nil {
		return nil, err
	}
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], placeholder, file)
	}
	return machine.Start(wire.Command{Args: args, Dir: wire.String(c.Cwd), MakeDir: true, User: kernelUser})
}
