package workspace

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/memory/git"
)

// Synced is the outcome of Sync.
type Synced struct {
	Report
	// Before is the last sync's report, so that only news need be told.
	Before Report
	// Warnings say what could not be sent, although a command can go ahead.
	Warnings []string
}

// edit is a path at which the host's file is not the baseline's, or may not be.
type edit struct {
	base file
	host listed
	// secret is set if reading it has shown that it must stay out.
	secret Reason
}

// Sync sends the guest what has changed on the host, except where the guest has
// changed the same file. If nothing has, it does not call the guest.
func (w *Workspace) Sync(ctx context.Context) (s Synced, err error) {
	lock, err := w.lock(ctx)
	if err != nil {
		return s, err
	}
	defer lock.Close()
	s.Before, _ = w.LastReport() // it is about to be replaced
	// A file that was written to while it was sent gets another chance or two.
	var torn []string
	for range 3 {
		if torn, err = w.syncOnce(ctx, &s); err != nil {
			return s, err
		} else if len(torn) == 0 {
			break
		}
	}
	for _, path := range torn {
		s.Warnings = append(s.Warnings, path+" keeps changing, so the sandbox does not have its latest version")
	}
	if !reflect.DeepEqual(s.Report, s.Before) {
		_ = durable.WriteJSON(w.stateFile(reportName), storedReport{reportVersion, s.Report}) // a full disk must not stop a command
	}
	return s, nil
}

func (w *Workspace) syncOnce(ctx context.Context, s *Synced) (torn []string, err error) {
	var b *baseline
	var found listing
	var both errgroup.Group
	both.Go(func() (err error) { b, err = w.load(); return err })
	both.Go(func() (err error) { found, err = w.list(ctx); return err })
	if err := both.Wait(); err != nil {
		return nil, err
	}
	host, err := openTree(w.Dir)
	if err != nil {
		return nil, err
	}
	defer host.close()

	p := push{Workspace: w, baseline: b, host: host}
	s.Report = Report{Files: len(found.files), Hidden: append([]Hidden{}, found.hidden...), Held: []string{}}
	suspects := b.suspects(found.files, w.bounds(), host)
	if len(suspects) > 0 {
		p.originals = w.originals(found.repos)
		defer p.originals.close()
		if err := w.examine(ctx, suspects, p.originals); err != nil {
			return nil, err
		}
	}
	var restamped []file
	for _, e := range suspects {
		if e.secret != "" {
			s.Files, s.Hidden = s.Files-1, append(s.Hidden, Hidden{e.host.path, e.secret})
		}
		switch {
		case e.secret != "" && !find(b.applied, e.base.path).IsZero():
		case e.host.Entry != e.base.Entry || b.wasSending(e.base.path):
			p.edits = append(p.edits, e)
		case e.host.stamp != e.base.stamp:
			restamped = append(restamped, e.host.file)
		}
	}
	slices.SortFunc(s.Hidden, func(a, b Hidden) int { return strings.Compare(a.Path, b.Path) })
	b.settle(restamped)
	if p.histories, err = w.changedHistories(found.repos, s.Hidden, b); err != nil {
		return nil, err
	}
	if len(p.edits)+len(p.histories) == 0 && b.Version != 0 {
		if len(restamped) > 0 {
			_ = w.save(b) // which only spares the next sync some reading
		}
		return nil, nil
	}
	if len(p.edits)+len(p.histories) > 0 {
		if err := p.run(ctx); err != nil {
			return nil, err
		}
	}
	s.Held, s.Warnings = append(s.Held, slices.Sorted(maps.Keys(p.held))...), append(s.Warnings, p.warnings...)
	if err := w.save(b); err != nil {
		return nil, err
	}
	if p.originals != nil {
		p.originals.prune(b)
	}
	return slices.Sorted(maps.Keys(p.torn)), nil
}

func (b *baseline) wasSending(path string) bool {
	_, ok := slices.BinarySearchFunc(b.sending, file{path: path}, byPath)
	return ok
}

// settle records versions that the host has chosen to share.
func (b *baseline) settle(files []file) {
	b.files = amend(b.files, files)
	if len(b.applied) > 0 {
		settled := slices.SortedFunc(slices.Values(files), byPath)
		b.applied = slices.DeleteFunc(b.applied, func(f file) bool {
			_, ok := slices.BinarySearchFunc(settled, f, byPath)
			return ok
		})
	}
}

// suspects returns, in order, all but the files that are known to be unchanged.
// What is no longer listed counts as deleted, so hiding a file takes it back.
func (b *baseline) suspects(files []listed, bounds bounds, host *tree) (edits []edit) {
	for bases, sending := b.files, b.sending; len(files)+len(bases)+len(sending) > 0; {
		path := ""
		if len(files) > 0 {
			path = files[0].path
		}
		for _, list := range [...][]file{bases, sending} {
			if len(list) > 0 && (path == "" || list[0].path < path) {
				path = list[0].path
			}
		}
		e := edit{base: file{path: path}, host: listed{stat: stat{file: file{path: path}}}}
		if len(files) > 0 && files[0].path == path {
			e.host, files = files[0], files[1:]
		}
		if len(bases) > 0 && bases[0].path == path {
			e.base, bases = bases[0], bases[1:]
		}
		switch {
		case len(sending) > 0 && sending[0].path == path:
			sending = sending[1:]
		case e.host.stamp != 0 && e.host.stamp == e.base.stamp:
			continue
		case e.host.IsZero() && !find(b.applied, path).IsZero() && !bounds.forbids(path):
			if there, _ := host.stat(path); !there.IsZero() {
				continue
			}
		}
		edits = append(edits, e)
	}
	return edits
}

// examine reads the host's side of the edits.
func (w *Workspace) examine(ctx context.Context, edits []edit, o *originals) error {
	var group errgroup.Group
	for share := range slices.Chunk(edits, len(edits)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() error {
			t, err := openTree(w.Dir)
			if err != nil {
				return err
			}
			defer t.close()
			for i := 0; i < len(share) && err == nil && ctx.Err() == nil; i++ {
				err = share[i].examine(t, o)
			}
			return errors.Join(err, context.Cause(ctx))
		})
	}
	return group.Wait()
}

func (e *edit) examine(t *tree, o *originals) (err error) {
	var data []byte
	switch {
	case e.host.IsZero():
		return nil
	case e.host.size > maxText:
		err = t.identify(&e.host.stat)
	default:
		data, err = t.read(e.host.file)
		e.host.ID = git.BlobID(data)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		e.secret = Unreadable
	case isFleeting(err):
		e.host.file = e.base // until the next sync
		return nil
	case err != nil:
		return err
	case !e.host.vouched && len(data) <= maxKey && holdsKey(data):
		e.secret = PrivateKey
	case data != nil && e.host.ID != e.base.ID:
		o.keep(e.host.ID, data)
	}
	if e.secret != "" {
		e.host.file = file{path: e.host.path}
	}
	return nil
}
