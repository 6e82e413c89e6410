package secrets

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/spec"
)

const writerVariable = "SECRETS_TEST_WRITER"

// Run clears the environment, so no test can find the user's keyring or AWS keys.
func TestMain(m *testing.M) {
	if home := os.Getenv(writerVariable); home != "" {
		writeForever(Store{Home: home})
	}
	os.Exit(memorytest.Run(m))
}

var hosts = []string{"api.example.com"}

// newStore returns an empty store with the variables that the test has set so far.
func newStore(t *testing.T) Store { return Store{t.TempDir(), config.ProcessEnv()} }

func set(t *testing.T, s Store, name, value string) error {
	_, err := s.Set(t.Context(), Entry{Name: name, Hosts: hosts, Source: Stored}, value)
	return err
}

func wantValue(t *testing.T, s Store, name, want string) {
	t.Helper()
	got, err := s.Value(t.Context(), name)
	expect.OK(t, err)
	expect.Equal(t, got, want)
}

func TestAValueIsInNoFile(t *testing.T) {
	s := newStore(t)
	expect.OK(t, set(t, s, "TOKEN", "plain-as-day"))
	wantValue(t, s, "TOKEN", "plain-as-day")
	files := expect.Tree(t, s.dir())
	expect.Equal(t, len(files), 3)
	for name, content := range files {
		if mode := expect.Must(os.Stat(filepath.Join(s.dir(), name))).Mode(); mode != 0o600 || strings.Contains(content, "plain-as-day") {
			t.Errorf("%s has mode %v and holds %q", name, mode, content)
		}
	}
	if listed := string(expect.Must(json.Marshal(expect.Must(s.List())))); strings.Contains(listed, "sealed") {
		t.Errorf("the list is %s", listed)
	}
}

func TestValues(t *testing.T) {
	s := newStore(t)
	longest := strings.Repeat("x", MaxValue)
	for input, want := range map[string]string{
		"abc\n": "abc", "\ufeffabc\r\n": "abc", "pass phrase é": "pass phrase é", "\ufeff" + longest + "\r\n": longest,
	} {
		expect.OK(t, set(t, s, "GOOD", input))
		wantValue(t, s, "GOOD", want)
	}
	for input, flaw := range map[string]string{
		"": "empty", " \r\n": "empty", "hush\n\n": "more than one line", "hush\r\nX-Evil: 1": "more than one line",
		"hush\r": "control", "hush\x00": "control", "hush\u0085": "control", "\xff\xfehush": "UTF-8", "hush" + longest: "16 KiB",
	} {
		err := set(t, s, "BAD", input)
		expect.Error(t, err, flaw)
		if strings.Contains(err.Error()+hint.Of(err), "hush") {
			t.Errorf("the value is in %q", err)
		}
	}
	_, err := s.Get("BAD")
	expect.Is(t, err, ErrNotFound)
}

func TestNames(t *testing.T) {
	for name, flaw := range map[string]string{
		"_a1": "", "GITHUB_TOKEN": "", "": "not the name", "1A": "not the name", "../A": "not the name", "É": "not the name",
		"PATH": "need that variable", "LD_PRELOAD": "need that variable",
	} {
		expect.Error(t, spec.CheckSecretName(name), flaw)
	}
	s := newStore(t)
	expect.OK(t, set(t, s, "GITHUB_TOKEN", "x"))
	_, err := s.Get("github_tokn")
	expect.Contains(t, hint.Of(err), "did you mean GITHUB_TOKEN?")
	_, err = s.Get("OTHER")
	expect.Equal(t, hint.Of(err), "store it with `sandbox secret set OTHER --host HOST`")
}

func TestCommands(t *testing.T) {
	s := newStore(t)
	value := func(command string) (string, error) {
		expect.Must(s.Set(t.Context(), Entry{Name: "C", Hosts: hosts, Source: FromCommand, Command: command}, ""))
		return s.Value(t.Context(), "C")
	}
	expect.Equal(t, expect.Must(value("pwd")), "/")
	expect.Equal(t, expect.Must(value("sleep 3 2>&- & echo agent-lives-on")), "agent-lives-on")
	for command, flaw := range map[string]string{"echo hush; exit 3": "exit status 3", "true": "empty", "yes hush 2>&-": "longer than"} {
		_, err := value(command)
		if expect.Error(t, err, flaw); strings.Contains(err.Error(), "hush") {
			t.Errorf("the output is in %q", err)
		}
	}
}

func TestKnownRunsNoCommand(t *testing.T) {
	t.Setenv("SET", "from-env")
	s := newStore(t)
	for _, secret := range []Entry{
		{Name: "A", Source: FromEnv, Variable: "SET"}, {Name: "B", Source: FromEnv, Variable: "UNSET"},
		{Name: "C", Source: FromCommand, Command: "echo ran"},
	} {
		secret.Hosts = hosts
		expect.Must(s.Set(t.Context(), secret, ""))
	}
	expect.OK(t, set(t, s, "D", "stored"))
	expect.Equal(t, expect.Must(s.Known(t.Context())), map[string]string{"A": "from-env", "D": "stored"})
	_, err := s.Value(t.Context(), "B")
	expect.Error(t, err, "$UNSET, which is not set")
}

func TestALostKeyIsNotReplaced(t *testing.T) {
	s := newStore(t)
	expect.OK(t, set(t, s, "A", "one"))
	expect.OK(t, os.Chmod(s.keyFile(), 0o644))
	_, err := s.Examine(t.Context())
	expect.Error(t, err, "mode 0644")
	expect.OK(t, os.Rename(s.keyFile(), s.keyFile()+".away"))
	expect.Error(t, set(t, s, "B", "two"), "no longer in "+s.keyFile())
	expect.OK(t, os.Rename(s.keyFile()+".away", s.keyFile()))
	wantValue(t, s, "A", "one")
}

func TestANewerStoreIsLeftAlone(t *testing.T) {
	s := Store{Home: expect.Files{"secrets/secrets.json": `{"version": 2}`}.Write(t, t.TempDir())}
	expect.Is(t, set(t, s, "A", "one"), durable.ErrNewer)
}

func TestFirstWritersAgreeOnAKey(t *testing.T) {
	s := newStore(t)
	var writers sync.WaitGroup
	want := map[string]string{}
	for i := range 8 {
		name := fmt.Sprint("S", i)
		want[name] = name
		writers.Go(func() {
			if err := set(t, s, name, name); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	expect.Equal(t, expect.Must(s.Known(t.Context())), want)
}

// writeForever keeps a secret's value equal to its host.
func writeForever(s Store) {
	for i := 0; ; i++ {
		text := fmt.Sprint("host", i)
		if _, err := s.Set(context.Background(), Entry{Name: "A", Hosts: []string{text}, Source: Stored}, text); err != nil {
			log.Fatal(err)
		}
		fmt.Println()
	}
}

func TestAKillLeavesAValueWithItsHosts(t *testing.T) {
	s := newStore(t)
	for i := range 20 {
		writer := exec.Command(os.Args[0])
		writer.Env = append(os.Environ(), writerVariable+"="+s.Home)
		progress := bufio.NewReader(expect.Must(writer.StdoutPipe()))
		expect.OK(t, writer.Start())
		_, err := progress.ReadByte()
		time.Sleep(time.Duration(i) * 200 * time.Microsecond)
		_, _ = writer.Process.Kill(), writer.Wait()
		expect.OK(t, err)
		wantValue(t, s, "A", expect.Must(s.Get("A")).Hosts[0])
	}
	expect.OK(t, s.Remove("A"))
	expect.Equal(t, len(expect.Tree(t, s.dir())), 3)
}
