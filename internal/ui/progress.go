package ui

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

const (
	eraseLine = "\r" + ansi.EraseLineRight
	barWidth  = 20
)

type task struct {
	title   string
	total   int64
	done    atomic.Int64
	started time.Time
}

// Task announces slow work of total steps, or of unknown length if total is 0.
// On a terminal it draws a bar that advance moves and finish removes; elsewhere
// it prints the title once.
func (u *UI) Task(title string, total int64) (advance func(steps int64), finish func()) {
	t := &task{title: Clean(title), total: total, started: time.Now()}
	advance = func(steps int64) { t.done.Add(steps) }
	if !u.isLive() {
		u.say(t.title)
		return advance, func() {}
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer u.draw(nil)
		tick := time.NewTicker(100 * time.Millisecond)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				u.draw(t)
			case <-stop:
				return
			}
		}
	}()
	return advance, sync.OnceFunc(func() {
		close(stop)
		<-stopped
	})
}

// draw replaces the progress line with t, or with nothing.
func (u *UI) draw(t *task) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if t == nil && u.task == nil {
		return
	}
	u.task = t
	line := ""
	if t != nil {
		line = u.progressLine(t)
	}
	if width, _, err := term.GetSize(int(u.Err.Fd())); err == nil && width > 0 {
		line = ansi.Truncate(line, width-1, "")
	}
	_, _ = io.WriteString(u.Err, eraseLine+line)
}

func (u *UI) progressLine(t *task) string {
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	accent, faint := u.err.NewStyle().Foreground(green), u.err.NewStyle().Faint(true)
	elapsed := time.Since(t.started)
	line := accent.Render(string(spinner[int(elapsed/(100*time.Millisecond))%len(spinner)])) + " " + t.title
	if t.total > 0 {
		done := min(max(t.done.Load(), 0), t.total)
		filled := int(done * barWidth / t.total)
		line += " " + accent.Render(strings.Repeat("━", filled)) + faint.Render(strings.Repeat("─", barWidth-filled))
		line += fmt.Sprintf(" %3d%%", done*100/t.total)
	}
	return line + " " + faint.Render(elapsed.Truncate(time.Second).String())
}

// Spin is Task for minor work: it shows a spinner on a terminal, and prints nothing elsewhere.
func (u *UI) Spin(title string) (finish func()) {
	if !u.isLive() {
		return func() {}
	}
	_, finish = u.Task(title, 0)
	return finish
}

func (u *UI) isLive() bool { return IsTerminal(u.Err) && os.Getenv("TERM") != "dumb" }
