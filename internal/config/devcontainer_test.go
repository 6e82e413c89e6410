package config_test

import (
	"fmt"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestADevcontainerIsTrustedByItsValues(t *testing.T) {
	dir := projectWith(t, "devcontainer = '.devcontainer.json'\nsecrets = ['HELD']")
	env := config.ProcessEnv().With("TOKEN", "hunter2").With("HELD", "hunter3")
	write := func(text string) { expect.Files{".devcontainer.json": text}.Write(t, dir) }
	write(`{"image": "a", "postCreateCommand": "make"}`)
	_, _, err := env.Trust(dir)
	expect.OK(t, err)

	write("// why\n{\"postCreateCommand\": \"make\", \"name\": \"new\", \"image\": \"a\"}")
	expect.Must(env.Load(dir))

	write(`{"image": "a", "remoteEnv": {"A": "${localEnv:TOKEN}${localEnv:HELD}"}}`)
	_, err = env.Load(dir)
	expect.Is(t, err, config.ErrUntrusted)
	expect.Equal(t, hint.Detail(err), `- devcontainer.postCreateCommand = "make"
+ devcontainer.remoteEnv = {"A":"${localEnv:TOKEN}${localEnv:HELD}"}
+ devcontainer.variables_of_the_host = ["HELD","TOKEN"]
`)
	file, _, err := env.Trust(dir)
	expect.OK(t, err)
	expect.Equal(t, string(*file.Container.RemoteEnv["A"]), "hunter2")
}

func TestADevcontainersSettingsLieBetweenTheFiles(t *testing.T) {
	dir := projectWith(t, "devcontainer = '.devcontainer.json'\nports = ['3000:80']")
	expect.Files{".devcontainer.json": `{"image": "a", "forwardPorts": [3000, 4000], "hostRequirements": {"cpus": 1, "memory": "1gb"}}`}.Write(t, dir)
	env := config.ProcessEnv().With("SANDBOX_CONFIG", expect.Files{"config.toml": "profile = 'desktop'\nram = '512M'"}.Write(t, t.TempDir()))
	file, _, err := env.Trust(dir)
	expect.OK(t, err)
	r := expect.Must(env.Resolve(spec.Settings{}, file))
	expect.Equal(t, fmt.Sprintln(r.Image, r.Sources["image"], r.CPUs, r.RAM, spec.Values(r.Network.Ports)), "a devcontainer.json 2 1G [127.0.0.1:4000:4000 127.0.0.1:3000:80]\n")
}
