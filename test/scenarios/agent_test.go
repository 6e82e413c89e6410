package scenarios

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// messagesAPI is a model that asks for one file to be written, and then says
// that it is done. It appends each request's body to a log.
type messagesAPI struct{ log string }

func (api *messagesAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body)
	if log, err := os.OpenFile(api.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = log.Write(append(request, '\n'))
		_ = log.Close()
	}
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"All done."}`, "end_turn"
	if bytes.Contains(request, []byte(`"name":"Write"`)) && !bytes.Contains(request, []byte(`"type":"tool_result"`)) {
		input := strconv.Quote(`{"file_path":"/workspace/greeting.txt","content":"hello from the model\n"}`)
		block, stop = `{"type":"tool_use","id":"toolu_1","name":"Write","input":{}}`, "tool_use"
		delta = `{"type":"input_json_delta","partial_json":` + input + `}`
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range [][2]string{
		{"message_start", `,"message":{"id":"msg_` + stop + `","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}`},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}`},
		{"message_stop", ""},
	} {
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
