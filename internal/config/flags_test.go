package config

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestFlagsBeatTheEnvironmentWhichBeatsTheFiles(t *testing.T) {
	env := Env{Vars: []string{"SANDBOX_DRIVER=qemu", "SANDBOX_CONFIG=" + expect.Files{UserFileName: "driver = 'firecracker'\nram = '3G'"}.Write(t, t.TempDir())}}
	file := expect.Must(env.parse(FileName, []byte("cpus = 3\nram = '1023.5M'")))
	got := expect.Must(env.Resolve(expect.Must(env.ParseFlags(map[string][]string{"cpus": {"4"}})), file))
	expect.Equal(t, got.Settings, spec.Settings{CPUs: 4, RAM: spec.GiB, Driver: spec.QEMU}.Over(spec.Defaults))
	expect.Equal(t, got.Sources, map[string]string{
		"profile": "default", "cpus": "flag", "ram": "sandbox.toml", "disk": "default", "driver": "SANDBOX_DRIVER",
		"idle": "default", "init": "default", "sync": "default", "network": "default",
	})
	expect.Equal(t, expect.Must(env.Resolve(spec.Settings{Driver: spec.Auto}, file)).Driver, spec.Auto)

	env.Vars[0] = "SANDBOX_DRIVER=xen"
	_, err := env.Resolve(spec.Settings{}, file)
	expect.Error(t, err, `SANDBOX_DRIVER: there is no driver "xen"`)
}

// These spellings are in the trust records that users have stored.
func TestTheTablesKeysAreTrustedAsTheyWereStored(t *testing.T) {
	f := expect.Must(Env{}.parse(FileName, []byte(`
		profile = "headless"
		CPUS = 1
		agent = "claude"
		image = ""
		ports = [3000, "8080:80"]
		secrets = []
		network = { mode = "open", allow = ["Example.com"], deny = ["*.b.test:443"] }
		aws.role = "arn:aws:iam::123456789012:role/a"
		aws.prefix = "s3://b/p"`)))
	expect.Equal(t, expect.Must(f.guarded()), map[string]string{
		"agent": `"claude"`, "ports": `["127.0.0.1:3000:3000","127.0.0.1:8080:80"]`, "secrets": "[]",
		"network.mode": `"open"`, "network.allow": `["example.com"]`, "network.deny": `["*.b.test:443"]`,
		"aws.role": `"arn:aws:iam::123456789012:role/a"`, "aws.prefix": `"s3://b/p"`,
	})
}

func TestNoKeyOfTheTableSlipsPastTrust(t *testing.T) {
	for text, want := range map[string]string{
		"agent = 'a'\nAGENT = 'b'": "agent is set twice", `"network.mode" = "open"`: "unknown key", "[network]\nalow = []": `:2: unknown key "network.alow"`,
		"network = 1": "network must be a table", "secrets = 'A'": "secrets must be a list", "agent = true": "agent must be text", "driver = 'qemu'": "driver cannot be set here",
	} {
		_, err := Env{}.parse(FileName, []byte(text))
		expect.Error(t, err, want)
	}
}
