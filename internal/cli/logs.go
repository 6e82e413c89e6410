package cli

import (
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

func newLogsCmd(a *app) *cobra.Command {
	var follows bool
	var job string
	cmd := &cobra.Command{
		Use:     "logs [NAME]",
		Short:   "Print a sandbox's console, or the output of one job",
		GroupID: groupManage,
		Example: "  sandbox logs -f\n  sandbox logs --job 3 | tail",
	}
	cmd.Flags().BoolVarP(&follows, "follow", "f", false, "go on until the sandbox stops, or the job ends")
	cmd.Flags().StringVar(&job, "job", "", "print what this `JOB` has written, and nothing else")
	completeFlags(cmd, anyOf(a.jobCandidates), "job")
	return a.onNamed(cmd, func(ctx context.Context, s *sandbox.Sandbox) error {
		if !cmd.Flags().Changed("job") {
			return s.Log(ctx, follows, func(line string) { a.ui.Resultf("%s", line) })
		}
		id, err := sandbox.ParseJob(job)
		if err != nil {
			return err
		}
		req := wire.AttachRequest{ID: id, Want: wire.WantKept}
		if follows {
			req.Want = wire.WantOutput
		}
		var out io.Writer = a.ui.Out
		if ui.IsTerminal(a.ui.Out) {
			// Old output must not set the terminal's modes, or ask it questions.
			lines := &cleanLines{ui: a.ui}
			defer lines.Close()
			out = lines
		}
		_, err = follow(ctx, s, req, wire.Streams{Stdout: out, Stderr: out, Cut: a.warnOfCut})
		return err
	})
}

func (a *app) warnOfCut(missed int64) {
	a.ui.Warnf("%s of the job's output is missing here, since the sandbox keeps only the end", ui.Bytes(missed))
}

// cleanLines prints each line that is written to it as a result, without its control characters.
type cleanLines struct {
	ui *ui.UI

	mu      sync.Mutex // a call that was interrupted may still be writing
	pending []byte
}

func (c *cleanLines) Write(p []byte) (int, error) {
	const longest = 64 << 10
	c.mu.Lock()
	defer c.mu.Unlock()
	for part := range bytes.Lines(p) {
		if c.pending = append(c.pending, part...); part[len(part)-1] == '\n' || len(c.pending) > longest {
			c.flush()
		}
	}
	return len(p), nil
}

// Close prints a last line that has no end.
func (c *cleanLines) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flush()
}

func (c *cleanLines) flush() {
	if len(c.pending) > 0 {
		c.ui.Resultf("%s", c.pending)
	}
	c.pending = c.pending[:0]
}
