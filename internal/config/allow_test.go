package config

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

var allowEdits = map[string]string{
	"":                                       "[network]\nallow = [\"a.test\"]\n",
	"cpus = 1 # mine":                        "cpus = 1 # mine\n\n[network]\nallow = [\"a.test\"]\n",
	"[network]\r\nmode = 'ask'\r\n":          "[network]\r\nallow = [\"a.test\"]\r\nmode = 'ask'\r\n",
	"[network]\nallow = []\n":                "[network]\nallow = [\"a.test\"]\n",
	"network.allow = ['b.test'] # docs\n":    "network.allow = [\"a.test\", 'b.test'] # docs\n",
	"[network]\nallow = [\n  'b.test',\n]\n": "[network]\nallow = [\n  \"a.test\",\n  'b.test',\n]\n",
	"network.mode = 'ask'\n[env]\nA = 'b'\n": "network.allow = [\"a.test\"]\nnetwork.mode = 'ask'\n[env]\nA = 'b'\n",
	"network.allow = ['b.test', 'a.test']\n": "network.allow = ['b.test', 'a.test']\n",
}

func TestAllowingAHostKeepsAFileAndItsTrust(t *testing.T) {
	for before, after := range allowEdits {
		project := expect.Files{FileName: before}.Write(t, t.TempDir())
		env := Env{Vars: []string{"HOME=" + t.TempDir()}, WorkDir: project}
		_, _, err := env.Trust(project)
		expect.OK(t, err)
		expect.Must(env.AllowForProject(project, "a.test"))
		expect.Equal(t, expect.Tree(t, project)[FileName], after)
		expect.Must(env.Load(project))
	}
}

func TestAllowingAHostTrustsNothingElse(t *testing.T) {
	const text = "network.mode = 'open'\n"
	project := expect.Files{FileName: text}.Write(t, t.TempDir())
	_, err := Env{Vars: []string{"HOME=" + t.TempDir()}}.AllowForProject(project, "a.test")
	expect.Is(t, err, ErrUntrusted)
	expect.Equal(t, expect.Tree(t, project)[FileName], text)
}

func TestAllowingAHostWritesThroughTheUsersLink(t *testing.T) {
	home := expect.Files{".config/sandbox/config.toml": "-> ../../dotfile", "dotfile": ""}.Write(t, t.TempDir())
	env := Env{Vars: []string{"HOME=" + home}}
	expect.Must(env.AllowForUser("a.test"))
	expect.Equal(t, expect.Tree(t, home)["dotfile"], allowEdits[""])

	expect.Files{"dotfile": "network = { mode = 'ask' }"}.Write(t, home)
	_, err := env.AllowForUser("a.test")
	expect.Error(t, err, "cannot be edited")
}

func FuzzWithAllowed(f *testing.F) {
	for text := range allowEdits {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if old, err := (Env{}).parse(FileName, data); err == nil {
			if _, edited, ok := (Env{}).withAllowed(old, data, "new.test"); ok {
				expect.Equal(t, edited.Install, old.Install)
				expect.Equal(t, edited.given[allowKey][0], "new.test")
			}
		}
	})
}
