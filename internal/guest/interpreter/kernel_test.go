package interpreter

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func lineFor(kind, content string) []byte {
	return translate(parse([][]byte{[]byte("topic"), []byte(delimiter), nil, encode(header{Kind: kind}), []byte("{}"), []byte("{}"), []byte(content)}))
}

func TestAResultHasTheSDKsNamesForItsFormats(t *testing.T) {
	got := lineFor("execute_result", `{"data": {"text/plain": "'a'", "image/png": "AA==", "text/x-other": "b"}}`)
	expect.Equal(t, string(got), `{"extra":{"text/x-other":"b"},"is_main_result":true,"png":"AA==","text":"a","type":"result"}`)
}

// Code can send any message at all, and a panic in init would end the sandbox.
func FuzzTranslate(f *testing.F) {
	f.Add("stream", `{"name": "stdout", "text": "a\nb"}`)
	f.Add("display_data", `{"data": {"text/plain": "'", "application/json": [1,`+"\n"+`2]}}`)
	f.Add("error", `{"ename": 1, "traceback": ["a", "b"]}`)
	f.Fuzz(func(t *testing.T, kind, content string) {
		parse(bytes.Split([]byte(content), []byte(" ")))
		if got := lineFor(kind, content); got != nil && (!json.Valid(got) || bytes.Contains(got, []byte("\n"))) {
			t.Errorf("%q is not one line of JSON", got)
		}
	})
}
