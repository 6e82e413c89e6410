package cli

import (
	"context"
	"errors"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newRmCmd(a *app) *cobra.Command {
	var opts sandbox.RemoveOptions
	cmd := &cobra.Command{
		Use:   "rm [NAME...]",
		Short: "Remove sandboxes and everything in them",
		Long: `Remove sandboxes and everything in them. rm asks first if one has work that was
not applied, or if that cannot be told. "sandbox undo" brings a sandbox back,
unless -f was given.`,
		GroupID: groupManage,
		Example: "  sandbox rm big\n  sandbox rm -f build-1 build-2",
		RunE:    func(cmd *cobra.Command, args []string) error { return a.remove(cmd.Context(), args, opts) },
	}
	a.nameFlag(cmd, -1)
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "delete it unasked and for good, and accept a name that does not exist")
	noPushFlag(cmd, &opts.NoPush)
	noSaveFlag(cmd, &opts.NoSave)
	return a.jsonFlag(cmd)
}

func (a *app) remove(ctx context.Context, names []string, opts sandbox.RemoveOptions) error {
	sandboxes, err := a.findAll(names)
	if err != nil {
		return err
	}
	if a.canAsk() {
		var asking sync.Mutex // about one sandbox at a time
		opts.Confirm = func(reason error) bool {
			asking.Lock()
			defer asking.Unlock()
			return a.confirm(ctx, ui.Clean(reason.Error())+"\nRemove it all the same?")
		}
	}
	results := make([]removeInfo, len(sandboxes))
	defer func() { asJSON(a, results) }()
	return a.each(ctx, sandboxes, opts.Force, func(i int, s *sandbox.Sandbox) error {
		removed, err := s.Remove(ctx, opts)
		switch results[i] = (removeInfo{s.Name(), err == nil || errors.Is(err, sandbox.ErrNotPushed), removed}); {
		case !results[i].IsRemoved:
		case removed.IsKept:
			a.ui.Notef("Removed %s and its disk (%s). `sandbox undo %[1]s` brings it back, and `sandbox prune` frees the space.", s.Name(), ui.Bytes(removed.Bytes))
		default:
			a.ui.Notef("Removed %s and its disk (%s).", s.Name(), ui.Bytes(removed.Bytes))
		}
		return err
	})
}

type removeInfo struct {
	Sandbox   string `json:"sandbox"`
	IsRemoved bool   `json:"removed"`
	sandbox.Removed
}
