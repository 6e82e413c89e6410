package git

import (
	"iter"
	"sync"
)

// inflated is an entry of an incoming pack, with its content.
type inflated struct {
	pending
	data []byte
}

// inflateAll yields the count entries that must make up pack. An entry's end is known only
// after inflating it, so a separate goroutine inflates ahead. An entry larger than limit is
// yielded without content, and ends the sequence.
func inflateAll(pack []byte, count int, limit int64) iter.Seq2[inflated, error] {
	return func(yield func(inflated, error) bool) {
		runs, stop := make(chan []inflated), make(chan struct{})
		var failure error
		var ahead sync.WaitGroup
		defer ahead.Wait() // or the pack could be unmapped under it
		defer close(stop)
		ahead.Go(func() {
			defer close(runs)
			u := inflater{pack: pack, offset: int64(packHeader), left: count, limit: limit}
			for u.left > 0 && failure == nil {
				var run []inflated
				run, failure = u.nextRun()
				select {
				case runs <- run:
				case <-stop:
					return
				}
			}
			if failure == nil && u.offset != int64(len(pack)) {
				failure = errBadEntry
			}
		})
		for run := range runs {
			for _, e := range run {
				if !yield(e, nil) {
					return
				}
			}
		}
		if failure != nil {
			yield(inflated{}, failure)
		}
	}
}

type inflater struct {
	pack          []byte
	offset, limit int64
	left          int
}

// nextRun returns a batch of entries, large enough to amortise the channel send.
func (u *inflater) nextRun() (run []inflated, err error) {
	const maxBytes, maxEntries = 1 << 20, 512
	for bytes := int64(0); u.left > 0 && bytes < maxBytes && len(run) < maxEntries; u.left-- {
		e, err := parseEntry(u.pack, u.offset)
		if err != nil {
			return run, err
		}
		if e.size > u.limit {
			return append(run, inflated{pending: pending{e, u.offset}}), ErrLimit
		}
		bodyStart := int64(len(u.pack) - len(e.body))
		data, err := e.inflate()
		if err != nil {
			return run, err
		}
		run = append(run, inflated{pending{e, u.offset}, data})
		u.offset, bytes = bodyStart+int64(len(e.body)), bytes+e.size
	}
	return run, nil
}
