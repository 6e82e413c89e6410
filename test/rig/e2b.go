package rig

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

// E2B makes the calls that an SDK of E2B would, without that SDK's own start.
type E2B struct{ url, key string }

// Rental is a sandbox of that server.
type Rental struct{ SandboxID, EnvdAccessToken string }

// Name is what the command line calls it.
func (r Rental) Name() string { return "e2b-" + r.SandboxID }

// Serve starts server, which is a `sandbox serve`, and returns once it listens. variables is a `sandbox serve --env`.
func Serve(server, variables *exec.Cmd) (E2B, error) {
	pipe, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return E2B{}, err
	}
	notes, said := bufio.NewReader(pipe), ""
	for !strings.Contains(said, "Listening at") {
		line, err := notes.ReadString('\n')
		if said += line; err != nil {
			return E2B{}, fmt.Errorf("the server has ended: %s", said)
		}
	}
	go func() { _, _ = io.Copy(os.Stderr, notes) }()
	env, err := variables.Output()
	found := regexp.MustCompile(`KEY='(.*)'\n.*API_URL='(.*)'`).FindSubmatch(env)
	if err != nil {
		return E2B{}, err
	}
	return E2B{key: string(found[1]), url: string(found[2])}, nil
}

// Call returns the answer's body. headers are names and values in turn.
func (c E2B) Call(method, path string, body []byte, headers ...string) ([]byte, error) {
	request, err := http.NewRequest(method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Api-Key", c.key)
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	reply, err := (&http.Client{Timeout: 10 * time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return answer, err
}

// Ask is Call for an answer in JSON.
func Ask[Answer any](c E2B, method, path, body string) (answer Answer, _ error) {
	raw, err := c.Call(method, path, []byte(body))
	if err == nil {
		err = json.Unmarshal(raw, &answer)
	}
	return answer, err
}

// Kill deletes the sandbox.
func (c E2B) Kill(r Rental) error {
	_, err := c.Call(http.MethodDelete, "/sandboxes/"+r.SandboxID, nil)
	return err
}

func (c E2B) postInto(r Rental, path, contentType string, body []byte) ([]byte, error) {
	return c.Call(http.MethodPost, path, body, "Content-Type", contentType, "E2b-Sandbox-Id", r.SandboxID, "X-Access-Token", r.EnvdAccessToken)
}

// Write stores a file, whose path must need no escaping in a URL.
func (c E2B) Write(r Rental, path string, content []byte) error {
	_, err := c.postInto(r, "/files?path="+path, "application/octet-stream", content)
	return err
}

// Run fails unless the script succeeds in a login shell.
func (c E2B) Run(r Rental, script string) error {
	quoted, _ := json.Marshal(script)
	message := fmt.Sprintf(`{"process": {"cmd": "/bin/bash", "args": ["-l", "-c", %s]}, "stdin": false}`, quoted)
	events, err := c.postInto(r, "/process.Process/Start", "application/connect+json", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...))
	if err == nil && !bytes.Contains(events, []byte(`"exitCode":0`)) {
		err = fmt.Errorf("%s failed: %q", script, events)
	}
	return err
}
