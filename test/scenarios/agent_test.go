package scenarios

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/rogpeppe/go-internal/testscript"
)

// ownMemory finds the folder that Claude Code tells its model to keep notes in.
var ownMemory = regexp.MustCompile("memory[a-z ]* at `(/[^`]*/)`")

// messagesAPI is a model that asks for one file to be written, and then says
// that it is done. It appends each request's body to a log.
type messagesAPI struct{ log string }

func (api *messagesAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := logRequest(api.log, r)
	if bytes.Contains(request, []byte("one-line Git commit messages")) { // aider asks for these without a stream
		fixedJSON(`{"id":"msg_1","type":"message","role":"assistant","model":"mock","content":[{"type":"text","text":"Greet"}],
			"stop_reason":"end_turn","usage":{"input_tokens":1,"output_tokens":1}}`)(w, r)
		return
	}
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"All done."}`, "end_turn"
	if bytes.Contains(request, []byte(`"name":"Write"`)) && !bytes.Contains(request, []byte(`"type":"tool_result"`)) {
		input := strconv.Quote(`{"file_path":"/workspace/greeting.txt","content":"hello from the model\n"}`)
		if folder := ownMemory.FindSubmatch(request); folder != nil && bytes.Contains(request, []byte("remember my pet")) {
			input = strconv.Quote(`{"file_path":"` + string(folder[1]) + `MEMORY.md","content":"- The pet is a quokka, see [[pets]]\n"}`)
		}
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"Write","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + input + `}`
	}
	if bytes.Contains(request, []byte(`"name":"write"`)) && !bytes.Contains(request, []byte(`"type":"tool_result"`)) { // OpenCode's spelling
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"write","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + strconv.Quote(`{"filePath":"/workspace/greeting.txt","content":"hello from the model\n"}`) + `}`
	}
	if bytes.Contains(request, []byte("SEARCH/REPLACE")) { // aider has no tools, and takes edits from the text
		delta = `{"type":"text_delta","text":` + strconv.Quote("greeting.txt\n```\n<<<<<<< SEARCH\n=======\nhello from the model\n>>>>>>> REPLACE\n```\nAll done.") + `}`
	}
	if bytes.Contains(request, []byte("then add")) && bytes.Count(request, []byte(`"type":"tool_result"`)) == 1 {
		block, stop = `{"type":"tool_use","id":"toolu_2","name":"mcp__demo__get-sum","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":"{\"a\":40,\"b\":2}"}`
	}
	sendEvents(w, [][2]string{
		{"message_start", `,"message":{"id":"msg_` + strconv.Itoa(len(request)) + `","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}`},
		{"message_stop", ""},
	})
}

// responsesAPI is a model for Codex, which has one file written, and then says that it is done.
type responsesAPI struct{ log string }

func (api *responsesAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Codex runs this in codex-code-mode-host, a second program of its package.
	const script = `// @exec: {"yield_time_ms": 900000}
let run = await tools.exec_command({cmd: "echo hello from the model >/workspace/greeting.txt"});
while (run.session_id) run = await tools.write_stdin({session_id: run.session_id, chars: ""});
if (tools.mcp__demo__get_sum) text(await tools.mcp__demo__get_sum({a: 40, b: 2}));`
	item := `{"type":"custom_tool_call","call_id":"call_1","namespace":"functions","name":"exec","input":` + strconv.Quote(script) + `}`
	if bytes.Contains(logRequest(api.log, r), []byte(`"custom_tool_call_output"`)) {
		item = `{"type":"message","role":"assistant","id":"msg_1","content":[{"type":"output_text","text":"All done."}]}`
	}
	sendEvents(w, [][2]string{
		{"response.created", `,"response":{"id":"resp_1"}`},
		{"response.output_item.done", `,"item":` + item},
		{"response.completed", `,"response":{"id":"resp_1"}`},
	})
}

// geminiAPI is the same model for Gemini CLI.
type geminiAPI struct{ log string }

func (api *geminiAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, part := logRequest(api.log, r), `{"text":"All done."}`
	if bytes.Contains(request, []byte(`"name":"write_file"`)) && !bytes.Contains(request, []byte(`"functionResponse"`)) {
		part = `{"functionCall":{"name":"write_file","args":{"file_path":"/workspace/greeting.txt","content":"hello from the model\n"}}}`
	}
	format, kind := "%s", "application/json"
	if r.URL.Query().Get("alt") == "sse" {
		format, kind = "data: %s\n\n", "text/event-stream"
	}
	w.Header().Set("Content-Type", kind)
	_, _ = fmt.Fprintf(w, format, `{"candidates":[{"content":{"role":"model","parts":[`+part+`]},"finishReason":"STOP"}]}`)
}

// These are what Copilot CLI asks for before it calls a model.
const (
	copilotUser   = `{"login":"made-up","copilot_plan":"individual","chat_enabled":true,"is_mcp_enabled":true,"endpoints":{"api":"https://api.individual.githubcopilot.com"}}`
	copilotModels = `{"data":[{"id":"gpt-4.1","name":"Mock","model_picker_enabled":true,"capabilities":{"type":"chat",
		"supports":{"tool_calls":true,"streaming":true},"limits":{"max_prompt_tokens":100000,"max_context_window_tokens":128000}}}]}`
)

func fixedJSON(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, text)
	}
}

// chatAPI is the same model for Copilot CLI.
type chatAPI struct{ log string }

func (api *chatAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, delta, stop := logRequest(api.log, r), `"content":"All done."`, "stop"
	if bytes.Contains(request, []byte(`"name":"bash"`)) && !bytes.Contains(request, []byte(`"tool_call_id"`)) {
		arguments := strconv.Quote(`{"command":"echo hello from the model >/workspace/greeting.txt","description":"Greet"}`)
		delta, stop = `"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"bash","arguments":`+arguments+`}}]`, "tool_calls"
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = fmt.Fprintf(w, `data: {"id":"1","object":"chat.completion.chunk","created":1,"model":"mock","choices":[{"index":0,"delta":{"role":"assistant",%s},"finish_reason":%q}]}`+"\n\ndata: [DONE]\n\n", delta, stop)
}

func logRequest(file string, r *http.Request) (body []byte) {
	body, _ = io.ReadAll(r.Body)
	if r.Header.Get("Content-Encoding") == "zstd" { // as Codex sends it with a login
		body, _ = zstd.DecodeTo(nil, body)
	}
	if log, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = log.Write(append(body, '\n'))
		_ = log.Close()
	}
	return body
}

// sendEvents streams each event's type, with the rest of its JSON.
func sendEvents(w http.ResponseWriter, events [][2]string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		_, _ = fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", event[0], event[1])
		w.(http.Flusher).Flush()
	}
}

// host-npm lets the script's npm, on the host, reach the developer's registry.
func hostNpmCmd(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("npm_config_userconfig", os.Getenv("HOME")+"/.npmrc")
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); name == "NODE_EXTRA_CA_CERTS" || strings.HasPrefix(strings.ToLower(name), "npm_config_") {
			ts.Setenv(name, value)
		}
	}
}

// host-pip lets the script find the developer's Pythons, and their pip reach the developer's index.
func hostPipCmd(ts *testscript.TestScript, _ bool, _ []string) {
	for name, dir := range map[string]string{"UV_PYTHON_INSTALL_DIR": "/.local/share/uv/python", "PYENV_ROOT": "/.pyenv", "PIP_CONFIG_FILE": "/.config/pip/pip.conf"} {
		ts.Setenv(name, cmp.Or(os.Getenv(name), os.Getenv("HOME")+dir))
	}
	for _, name := range []string{"PIP_INDEX_URL", "PIP_CERT"} {
		if value := os.Getenv(name); value != "" {
			ts.Setenv(name, value)
		}
	}
}
