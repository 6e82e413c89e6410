package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/memory/remote"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/text"
	"github.com/sandbox/sandbox/internal/ui"
)

// forgetRun is one `sandbox memory forget`.
type forgetRun struct {
	*memoryCmd
	note        string
	texts       []string
	yes, dryRun bool
}

// forgotten is the result of `forget`. Scripts depend on its JSON.
type forgotten struct {
	memory.Forgetting
	// Erased is false after a dry run, and if nothing matched.
	Erased bool `json:"erased"`
	// Remote and Sandboxes are what is known to be free of it, besides the vault.
	Remote    string   `json:"remote"`
	Sandboxes []string `json:"sandboxes"`
	// Unreached is where it may still be, in sentences.
	Unreached []string `json:"unreached"`
}

func (m *memoryCmd) forgetCmd() *cobra.Command {
	run := forgetRun{memoryCmd: m}
	cmd := &cobra.Command{
		Use:   "forget [ID]",
		Short: "Erase a note or a text, from all history and the remote too",
		Long: `Erase a note, or every line that holds a text, from the notes, all of their
history, the remote and running sandboxes. It shows what would go, and asks.

Other clones erase it when they next push or pull, and keep their own new notes.
Nothing brings it back. To delete a note and keep its history, remove its file.`,
		Example: "  sandbox memory forget alice\n  sandbox memory forget --match \"12 Rose Lane\" --dry-run\n  sandbox memory forget --match - --yes <texts.txt",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch run.note = strings.Join(args, ""); {
			case (run.note == "") == (len(run.texts) == 0):
				return hint.With(usagef("forget takes either a note or --match"), "give one, as in `sandbox memory forget --match TEXT`")
			case inGuest():
				return hint.With(errors.New("only the host can erase history"), "delete the text and commit, then ask the user to run `sandbox memory forget`")
			}
			if err := run.readTexts(cmd.Context()); err != nil {
				return err
			}
			result, err := withVault(cmd.Context(), m, func(v *memory.Vault) (*forgotten, error) { return run.forget(cmd.Context(), v) })
			if result != nil && m.asJSON {
				err = cmp.Or(err, ui.JSON(m.ui, result))
			}
			return err
		},
	}
	cmd.ValidArgsFunction = oneOf(m.noteCandidates)
	cmd.Flags().StringArrayVar(&run.texts, "match", nil, "erase every line that holds this `text`, in any case; repeat it for more, or give - to read them from stdin")
	completeFlags(cmd, cobra.NoFileCompletions, "match")
	cmd.Flags().BoolVarP(&run.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&run.dryRun, "dry-run", false, "list what would go, and change nothing")
	jsonFlag(cmd, &m.asJSON)
	return cmd
}

// readTexts keeps a secret out of the shell's history and the list of processes.
func (r *forgetRun) readTexts(ctx context.Context) error {
	at := slices.Index(r.texts, "-")
	if at < 0 {
		return nil
	}
	input, err := r.readHidden(ctx, "Text to forget", notes.MaxText)
	if err != nil {
		return err
	}
	lines := strings.FieldsFunc(text.Read([]byte(input)), func(c rune) bool { return c == '\n' || c == '\r' })
	if r.texts = slices.Replace(r.texts, at, at+1, lines...); len(lines) == 0 {
		return hint.With(errors.New("stdin holds no text to forget"), "give one on each line")
	}
	return nil
}

// forget returns a result with an error too, once it has shown what would go.
func (r *forgetRun) forget(ctx context.Context, v *memory.Vault) (*forgotten, error) {
	mayErase := !r.dryRun && (r.yes || isForeground(r.ui.In) && ui.IsTerminal(r.ui.Err))
	if mayErase {
		r.gather(ctx, v)
	}
	found, err := r.find(ctx, v)
	if err != nil {
		return nil, err
	}
	result := &forgotten{Forgetting: found, Sandboxes: []string{}, Unreached: []string{}}
	r.renderFound(found)
	switch {
	case r.dryRun:
		return result, nil
	case found.IsEmpty():
		// An earlier one may have been killed, or offline, before it got further than the vault.
		if before, err := v.HasForgotten(); err != nil || !before || !mayErase {
			return result, err
		}
		return result, r.spread(ctx, v, result)
	case !mayErase:
		return result, hint.With(errors.New("nothing was erased, since there is no terminal to ask at"), "add --yes")
	case !r.yes:
		if word, _ := r.readWord(ctx, "Erase it for good? [y/N] "); word != "y" && word != "yes" {
			return result, errors.New("nothing was erased")
		}
	}
	finish := r.ui.Spin("Erasing")
	err = v.Forget(ctx, found)
	if finish(); err != nil {
		return result, err
	}
	result.Erased = true
	r.ui.Notef("Erased it from %s and its history.", v.Dir)
	return result, r.spread(ctx, v, result)
}

// gather brings in what sandboxes and the remote have, so that the list is whole.
// Whatever it misses is erased all the same, once it arrives.
func (r *forgetRun) gather(ctx context.Context, v *memory.Vault) {
	_, _ = r.exchange(ctx, v) // spread reports a sandbox that does not answer
	options, finish := r.attended(ctx, "Pulling", memory.SyncOptions{})
	_, err := v.Pull(ctx, options)
	if finish(); err != nil && !errors.Is(err, memory.ErrNoRemote) {
		r.ui.Warnf("the list may lack what only the remote has: %v", err)
	}
}

func (r *forgetRun) exchange(ctx context.Context, v *memory.Vault) (sandbox.MemoryUsers, error) {
	manager, err := r.manager()
	if err != nil {
		return sandbox.MemoryUsers{}, err
	}
	defer r.ui.Spin("Reaching the sandboxes")()
	return manager.ExchangeMemory(ctx, v.Dir)
}

func (r *forgetRun) find(ctx context.Context, v *memory.Vault) (memory.Forgetting, error) {
	defer r.ui.Spin("Reading the history")()
	if r.note != "" {
		return v.FindNote(ctx, r.note)
	}
	return v.FindTexts(ctx, r.texts)
}

func (r *forgetRun) renderFound(found memory.Forgetting) {
	if len(found.Unsearched) > 0 {
		r.ui.Warnf("a git filter hides the history of %s, such as %s; forget such a file whole", ui.Count(len(found.Unsearched), "file"), found.Unsearched[0])
	}
	if len(found.Skipped) > 0 {
		r.ui.Warnf("the search passed over %s that no commit can hold, such as %s; check such a file yourself", ui.Count(len(found.Skipped), "file"), ui.Clean(found.Skipped[0]))
	}
	if found.IsEmpty() {
		r.ui.Notef("The notes and their history hold none of it.")
		return
	}
	if !r.asJSON {
		for _, file := range found.Files {
			what := "every version of it, in the history"
			if file.Present {
				what = "the whole file"
			}
			r.ui.Resultf("%s: %s", ui.Clean(file.Path), what)
		}
		for _, line := range found.Lines {
			place := "in the history"
			if line.Line > 0 {
				place = fmt.Sprint(line.Line)
			}
			r.ui.Resultf("%s:%s: %s", ui.Clean(line.Path), place, ui.Clean(line.Text))
		}
	}
	r.ui.Notef("That is %s and %s, with the message of %s.",
		ui.Count(len(found.Files), "whole file"), ui.Count(len(found.Lines), "line"), ui.Count(found.Commits, "commit"))
	if len(found.Related) > 0 {
		r.ui.Notef("Its copies and the files in its folder stay, unless you forget each:")
		for _, path := range found.Related {
			r.ui.Notef("  - %s", ui.Clean(path))
		}
	}
	if len(found.Links) > 0 {
		r.ui.Notef("Links to it stay, in %s such as %s:%d; --match erases those.", ui.Count(len(found.Links), "line"), found.Links[0].Path, found.Links[0].Line)
	}
}

// spread takes the erasure to the sandboxes and the remote, and says where it cannot go.
func (r *forgetRun) spread(ctx context.Context, v *memory.Vault, result *forgotten) error {
	unreached := func(format string, args ...any) {
		result.Unreached = append(result.Unreached, fmt.Sprintf(format, args...))
	}
	users, guestErr := r.exchange(ctx, v)
	if result.Sandboxes = append(result.Sandboxes, users.Reached...); len(users.Reached) > 0 {
		r.ui.Notef("It is gone from the memory of %s.", strings.Join(users.Reached, ", "))
	}
	options, finish := r.attended(ctx, "Pushing", memory.SyncOptions{})
	pushed, pushErr := v.Push(ctx, options)
	switch finish(); {
	case errors.Is(pushErr, memory.ErrNoRemote):
		pushErr = nil
	case pushErr == nil:
		result.Remote = pushed.Remote
		r.ui.Notef("It is gone from %s.", pushed.Remote)
		unreached("other clones of the remote, until they next push or pull")
	default:
		unreached("the remote, until the next push")
	}
	if pushed.Versioned {
		unreached("the old versions that the bucket keeps under %s: delete them", pushed.Remote)
	}
	if pushed.Format == remote.GitRemoteS3 {
		unreached("clones that use git-remote-s3 itself, which can push it back: clone them anew")
	}
	others, err := v.OtherRemotes()
	if len(others) > 0 {
		unreached("%s, until you run `sandbox memory push URL` for each", strings.Join(others, ", "))
	}
	if len(users.Stopped) > 0 {
		unreached("%s, until the next start", strings.Join(users.Stopped, ", "))
	}
	if len(users.Snapshots) > 0 {
		unreached("the snapshots %s, until you remove them", strings.Join(users.Snapshots, ", "))
	}
	unreached("bucket versions, backups, free space on disks, and sandboxes that `undo` can bring back")
	unreached("whatever an agent has read or copied")
	r.ui.Notef("It may still be in:")
	for _, place := range result.Unreached {
		r.ui.Notef("  - %s", place)
	}
	if pushErr != nil {
		return hint.With(fmt.Errorf("the remote still has it: %w", pushErr), "run `sandbox memory push` once that is put right")
	}
	if guestErr != nil {
		return hint.With(fmt.Errorf("a sandbox still has it: %w", guestErr), "put that right and repeat the command, or remove the sandbox")
	}
	return err
}
