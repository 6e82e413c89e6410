package interpreter

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

// line is one of those that the SDKs read while code runs.
type line struct {
	Type      string `json:"type"`
	Text      string `json:"text,omitempty"`
	Timestamp int64  `json:"timestamp,omitempty"`
	Count     int    `json:"execution_count,omitempty"`
	*failure
}

type failure struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// formats has the SDKs' names for media types. Any other type is under "extra".
var formats = map[string]string{
	"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
	"image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf",
	"application/json": "json", "application/javascript": "javascript",
	"application/x-sandbox-chart+json": "chart", "application/x-sandbox-table+json": "data",
}

func (s *Server) execute(w http.ResponseWriter, r *http.Request, body request) error {
	c, err := s.find(body)
	if err != nil {
		return err
	}
	if len(body.Variables) > 0 && c.Language != python {
		return refuse(http.StatusBadRequest, "only Python takes envs for one run; give them to the sandbox instead")
	}
	for name, value := range body.Variables {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
			return refuse(http.StatusBadRequest, "%.100q cannot be set as a variable", name)
		}
	}
	return s.withKernel(r, c, func(k *kernel, lost error) {
		send := func(encoded []byte) {
			_, _ = w.Write(append(encoded, '\n'))
			_ = http.NewResponseController(w).Flush()
		}
		if lost != nil {
			send(encode(line{Type: "stderr", Text: lost.Error() + "\n", Timestamp: time.Now().UnixNano()}))
		}
		err := k.run(untilClientLeaves(r), body.Code, variables{s.machine.Environment(kernelUser), body.Variables}, func(m message) {
			if encoded := translate(m); encoded != nil {
				send(encoded)
			}
		})
		if err != nil {
			s.stopKernel(c)
			send(encode(line{Type: "error", failure: &failure{Name: "KernelEnded", Value: err.Error()}}))
		}
		send(encode(line{Type: "end_of_execution"}))
	})
}

// encode is for values that JSON can always hold.
func encode[T any](v T) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}

// translate returns the line for a kernel's message, or nil.
func translate(m message) []byte {
	switch c := m.content; m.kind {
	case "stream":
		if c.Text != "" {
			return encode(line{Type: c.Name, Text: c.Text, Timestamp: time.Now().UnixNano()})
		}
	case "execute_input":
		return encode(line{Type: "number_of_executions", Count: c.Count})
	case "error":
		return encode(line{Type: "error", failure: &failure{c.ErrorName, c.ErrorValue, strings.Join(c.Traceback, "\n")}})
	case "display_data", "execute_result":
		result := map[string]json.RawMessage{"type": encode("result"), "is_main_result": encode(m.kind == "execute_result")}
		extra := map[string]json.RawMessage{}
		for mediaType, value := range c.Data {
			if name, isKnown := formats[mediaType]; isKnown {
				result[name] = value
			} else {
				extra[mediaType] = value
			}
		}
		// At E2B, a string's text lacks the quotes around it.
		var text string
		if _ = json.Unmarshal(result["text"], &text); len(text) > 1 && (text[0] == '"' || text[0] == '\'') && text[0] == text[len(text)-1] {
			result["text"] = encode(text[1 : len(text)-1])
		}
		result["extra"] = encode(extra)
		return encode(result)
	}
	return nil
}
