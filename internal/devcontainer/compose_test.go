package devcontainer

import (
	"fmt"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

const composeFile = `
x-common: &common
  user: dev
services:
  app:
    <<: *common
    build: {context: .., args: [GIVEN=1, TAG]}
    env_file: [app.env, {path: absent.env, required: false}]
    environment: {PORT: 80, OF_HOST: "${TOKEN:-unset}", PRICE: $$5, TOKEN: }
    volumes: ["../..:/workspaces:cached", "cache:/cache"]
    network_mode: service:db
    ports: [{target: 80, published: "8080"}]
    shm_size: 1g
  db: {image: "postgres:${TAG}", depends_on: [init]}
  init: {image: busybox, profiles: [manual]}
  cache: {image: redis}
  debug: {image: busybox, profiles: [manual]}
`

func composeProject(json string) expect.Files {
	return expect.Files{
		usual: `{"dockerComposeFile": ["compose.yml", "more.yml"], "service": "app", ` + json + `}`, ".devcontainer/compose.yml": composeFile,
		".devcontainer/more.yml": "services: {app: {build: {target: dev}, environment: [PORT=81]}}",
		".devcontainer/.env":     "TAG=17", ".devcontainer/app.env": "# a comment\nURL=\"db/${TAG}\"\nPORT=1",
	}
}

func TestTheSandboxIsOneServiceOfTheComposeFiles(t *testing.T) {
	c := load(t, composeProject(`"workspaceFolder": "/workspaces/app/web", "forwardPorts": ["cache:6379", "db:5432"], "containerEnv": {"OWN": "1"}`))
	expect.Equal(t, c.Dockerfile, spec.Dockerfile{Path: "Dockerfile", Context: ".", Target: "dev", Args: map[string]string{"GIVEN": "1", "TAG": "17"}})
	expect.Equal(t, fmt.Sprint(c.Variables(Image{})), "[OF_HOST=unset OWN=1 PORT=81 PRICE=$5 URL=db/17]")
	expect.Equal(t, c.folder, folder{"/workspaces/app", "/workspace/web"})
	expect.Equal(t, c.EnvFiles, []string{".devcontainer/.env", ".devcontainer/app.env"})
	expect.Equal(t, fmt.Sprint(c.Users(), c.NeedsDocker, c.Ports), "{dev } true [127.0.0.1:8080:80 127.0.0.1:6379:6379 127.0.0.1:5432:5432]")
	expect.Equal(t, fmt.Sprint(c.compose.companions, c.compose.localNames(), c.compose.forwarded), "[cache db init] [db app] map[cache:[6379]]")
	expect.Equal(t, c.Unsupported, []string{"the volume at /cache of the service app: that path is on the sandbox's own disk", "shm_size of the service app"})
	for _, name := range []string{"compose.yml", "more.yml", ".env", "app.env"} {
		expect.Contains(t, c.Guarded[`content.".devcontainer/`+name+`"`], "sha256:")
	}
}

func TestRunServicesBringWhatTheyNeed(t *testing.T) {
	expect.Equal(t, load(t, composeProject(`"runServices": ["debug"]`)).compose.companions, []string{"db", "debug", "init"})
}

func TestMistakesInComposeFilesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"services: {web: {image: a}}":                             `no service "app"`,
		"services: {app: {user: a}}":                              "neither an image nor a build",
		"services: {app: {extends: b}}":                           "`extends` is not supported",
		"services: {app: {image: a, depends_on: [b]}}":            `no service "b"`,
		"services: {app: {image: a, env_file: ../../secret.env}}": "outside the project",
		"services:\n  app: {image: '${TAG:?name one}'}":           "line 2: required variable TAG is missing a value: name one",
		"services: {app: {image: [a]}}":                           "c.yml: unmarshal errors: line 1",
	} {
		_, err := Load(newProject(t, expect.Files{usual: `{"dockerComposeFile": "c.yml", "service": "app"}`, ".devcontainer/c.yml": text}), usual, hostVariable)
		expect.Error(t, err, want)
	}
}

func TestRepositoriesAreThoseThatNeedARule(t *testing.T) {
	c := load(t, expect.Files{
		usual:                      `{"dockerComposeFile": "c.yml", "service": "app"}`,
		".devcontainer/c.yml":      "services: {app: {build: .}, db: {image: 'r.test/team/db:1'}, cache: {image: library/redis}}",
		".devcontainer/Dockerfile": "from --platform=linux r.test:5000/base:${V} AS a\nFROM a\nFROM r.test/${NAME}\nFROM localhost:5000/a\n# FROM r.test/old",
	})
	expect.Equal(t, c.Repositories(), []string{"r.test/team/db", "r.test:5000/base"})
}
