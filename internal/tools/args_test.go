package tools

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
)

type leaseArgs struct {
	Lease string `json:"lease" is:"required"`
}

type sampleArgs struct {
	leaseArgs
	Element  *int            `json:"element" is:"positional"`
	MaxCount float64         `json:"maxCount"`
	Write    bool            `json:"write"`
	Button   string          `json:"button" choices:"left,right"`
	For      Duration        `json:"for"`
	Tags     []string        `json:"tags"`
	Extra    json.RawMessage `json:"extra"`
}

func TestWordsAndJSONBecomeArguments(t *testing.T) {
	action := Define("click", "", func(context.Context, *Call, sampleArgs) (Result, error) { return Result{}, nil })
	for _, c := range []struct{ words, input, want string }{
		{"--lease a 7", "", `{"element":7,"lease":"a"}`},
		{"--lease=--x --element -3 --write", "ignored", `{"element":-3,"lease":"--x","write":true}`},
		{"--write false --lease 1 --max-count 1.5", "", `{"lease":"1","maxCount":1.5,"write":false}`},
		{"--lease <&> --tags a --tags 2 --for 90s", "", `{"for":"90s","lease":"<&>","tags":["a","2"]}`},
		{`--lease a --extra {"n":12345678901234567890}`, "", `{"extra":{"n":12345678901234567890},"lease":"a"}`},
		{"--lease a --extra word", "", `{"extra":"word","lease":"a"}`},
		{"", `{"lease": "a", "tags": ["x", "y"], "button": null}`, `{"lease":"a","tags":["x","y"]}`},
		{"--lease a -", `{"max-count": 2}`, `{"lease":"a","maxCount":2}`},

		{"", "", "--lease is missing"},
		{"--lease", "", "--lease needs a value"},
		{"--lease a --lease b", "", "--lease is given twice"},
		{"--lease a -", `{"lease": "b"}`, "--lease is given twice"},
		{"--leese a", "", `there is no argument "--leese"; did you mean --lease?`},
		{"--lease a --out x", "", `there is no argument "--out"`},
		{"", `{"LEASE": "a"}`, `there is no argument "LEASE"; did you mean lease?`},
		{"--lease a 1.5", "", "--element must be a whole number, not 1.5"},
		{"--lease a 1 2", "", `"2" follows no flag`},
		{"--lease a --button up", "", `--button must be one of left, right, not "up"`},
		{"--lease a --for 5", "", `--for must be a duration such as 90s or 5m, not "5"`},
		{"--lease a --write=yes", "", `--write must be true or false, not "yes"`},
		{"--lease \xff", "", "an argument is not UTF-8"},
		{"", `{"lease": 1}`, "--lease must be text, not 1"},
		{"", `{"lease": "a", "tags": "x"}`, "tags must be an array"},
		{"", `{"lease": "a", "tags": [1]}`, "--tags must be text, not 1"},
		{"", `[1]`, "standard input is not one JSON object"},
	} {
		in, err := action.parse(strings.Fields(c.words), func(bool) ([]byte, error) { return []byte(c.input), nil })
		got := string(in.args)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s < %s:\n got %s\nwant %s", c.words, c.input, got, c.want)
		}
	}
}
