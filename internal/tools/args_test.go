package tools

import (
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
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
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	tooDeep := "--extra must be nested at most 64 deep, not " + strings.Repeat("[", 60)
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
		{"--lease a --extra " + nested(maxDepth), "", `{"extra":` + nested(maxDepth) + `,"lease":"a"}`},
		{"--lease a --extra " + nested(maxDepth+1), "", tooDeep},
		{"--lease a -", `{"extra": ` + nested(9999) + `}`, tooDeep},
		{`--lease "` + nested(99), "", `{"lease":"\"` + nested(99) + `"}`},
	} {
		in, err := action.parse(strings.Fields(c.words), func() ([]byte, error) { return []byte(c.input), nil })
		got := string(in.args)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s < %s:\n got %s\nwant %s", c.words, c.input, got, c.want)
		}
	}
}

func TestTheWordsAloneDecideWhetherInputIsRead(t *testing.T) {
	methods := endpoint{}.actions()
	for _, c := range []struct {
		action      Action
		words, want string
	}{
		{methods[0], "", `{}`},
		{methods[0], "-", `{"path":"/input"}`},
		{methods[4], "", `{"path":"/input"}`},
		{methods[4], "--query a=1", `{"query":["a=1"]}`},
	} {
		in, err := c.action.parse(strings.Fields(c.words), func() ([]byte, error) { return []byte(`{"path": "/input"}`), nil })
		expect.OK(t, err)
		expect.Equal(t, string(in.args), c.want)
	}
}

func TestARepeatedFlagCostsNoMoreEachTime(t *testing.T) {
	const times = 3000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	args, err := endpoint{}.actions()[0].Parse(slices.Repeat([]string{"--query=a=1"}, times)...)
	runtime.ReadMemStats(&after)
	expect.OK(t, err)
	expect.Equal(t, strings.Count(string(args), `"a=1"`), times)
	if each := (after.TotalAlloc - before.TotalAlloc) / times; each > 4<<10 {
		t.Errorf("each took %d bytes", each)
	}
}

// Parse returns the Call.Args that words stand for.
func (a Action) Parse(words ...string) (json.RawMessage, error) {
	in, err := a.parse(words, func() ([]byte, error) { return nil, nil })
	return in.args, err
}
