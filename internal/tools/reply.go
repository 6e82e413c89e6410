package tools

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/ui"
)

// reply turns a result into a Reply. It masks before it truncates, or half a secret could be left.
func (m *masker) reply(result Result, err error, limit int) Reply {
	reply := Reply{Stdout: m.mask([]byte(result.Text)), Stderr: m.mask([]byte(result.Notes)), Exit: result.Exit}
	over, size := "", 0
	if len(reply.Stdout) > limit || len(reply.Stderr) > limit {
		over = "its output is cut at " + ui.Bytes(int64(limit))
		reply.Stdout, reply.Stderr = reply.Stdout[:min(len(reply.Stdout), limit)], reply.Stderr[:min(len(reply.Stderr), limit)]
	}
	for _, f := range result.files {
		if size += len(f.Data); size > MaxFile {
			over = "a file of over " + ui.Bytes(MaxFile) + " is left out"
		} else {
			reply.Files = append(reply.Files, File{f.Path, m.mask(f.Data)})
		}
	}
	if over != "" && err == nil {
		err = fail(cmp.Or(result.Exit, ExitCut), "ask for less", "the call was carried out, but %s", over)
	}
	if err == nil {
		return reply
	}
	if reply.Exit = ExitFailed; len(reply.Stderr) > 0 && reply.Stderr[len(reply.Stderr)-1] != '\n' {
		reply.Stderr = append(reply.Stderr, '\n')
	}
	if e, ok := errors.AsType[exitError](err); ok {
		reply.Exit = e.exit
	}
	reply.Stderr = append(reply.Stderr, m.explain(err)...)
	return reply
}

// explain formats an error as the host's commands do.
func (m *masker) explain(err error) string {
	var out strings.Builder
	line := func(label, text string) { fmt.Fprintf(&out, "%s%.4096s\n", label, m.maskText(ui.Clean(text))) }
	line("error: ", strings.ReplaceAll(err.Error(), "\n", "; "))
	for detail := range strings.Lines(hint.Detail(err)) {
		line("  ", detail)
	}
	if next := hint.Of(err); next != "" {
		line("hint: ", next)
	}
	return out.String()
}
