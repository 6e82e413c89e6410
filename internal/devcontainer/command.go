package devcontainer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Command is a lifecycle command: a line of shell, the arguments of a program, or several of those by name, which run at once.
type Command struct {
	Line     string
	Args     []string
	Parallel map[string]Command
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Command) UnmarshalJSON(data []byte) error {
	switch *c = (Command{}); data[0] {
	case '"', 'n':
		return json.Unmarshal(data, &c.Line)
	case '[':
		return json.Unmarshal(data, (*list)(&c.Args))
	case '{':
		err := json.Unmarshal(data, &c.Parallel)
		if err != nil || !slices.ContainsFunc(c.parts(), func(part Command) bool { return part.Parallel != nil }) {
			return err
		}
	}
	return errors.New("a command is text, an array, or an object of those")
}

// MarshalJSON implements json.Marshaler.
func (c Command) MarshalJSON() ([]byte, error) {
	switch {
	case c.Parallel != nil:
		return json.Marshal(c.Parallel)
	case c.Args != nil:
		return json.Marshal(c.Args)
	}
	return json.Marshal(c.Line)
}

// parts returns the commands of Parallel, in the order of their names.
func (c Command) parts() (parts []Command) {
	for _, name := range slices.Sorted(maps.Keys(c.Parallel)) {
		parts = append(parts, c.Parallel[name])
	}
	return parts
}

// String returns c for people, or "" if there is nothing to run.
func (c Command) String() string {
	var all []string
	for _, part := range c.parts() {
		if text := part.String(); text != "" {
			all = append(all, text)
		}
	}
	return strings.TrimSpace(c.Line + strings.Join(c.Args, " ") + strings.Join(all, " & "))
}

// script returns c as shell, with expand applied to each text. Of parallel commands it waits for all, and fails if any does.
func (c Command) script(expand func(string) string) string {
	if c.Parallel == nil {
		args := []string{"/bin/sh", "-c", expand(c.Line)}
		if len(c.Args) > 0 {
			args = nil
		}
		for _, arg := range c.Args {
			args = append(args, expand(arg))
		}
		return "exec " + quote(args...)
	}
	var start, wait strings.Builder
	for i, name := range slices.Sorted(maps.Keys(c.Parallel)) {
		fmt.Fprintf(&start, "(%s) & job%d=$!\n", c.Parallel[name].script(expand), i)
		fmt.Fprintf(&wait, "wait $job%d || { status=$?; echo %s failed with status $status >&2; }\n", i, quote(name))
	}
	return start.String() + "status=0\n" + wait.String() + "exit $status"
}

// quote returns words as a shell reads them back.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
