package memory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf16"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/notes"
)

// shortestSecret keeps a value such as "true" from stopping every commit.
const shortestSecret = 8

// Secret is a value that must stay out of history.
type Secret struct{ Name, Value string }

// SecretsOf lists values that are given by name.
func SecretsOf(values map[string]string) (secrets []Secret) {
	for name, value := range values {
		secrets = append(secrets, Secret{name, value})
	}
	return secrets
}

// Guard keeps secrets out of a vault's history.
type Guard struct {
	// Secrets is called at most once by an open vault, when there is something to
	// check, and bounds its own time. With an error it returns those that it has,
	// and commits go on.
	Secrets func(context.Context) ([]Secret, error)
	// Warn is told of that error.
	Warn func(error)
}

// ErrSecret reports a commit that was not made.
var ErrSecret = errors.New("holds the secret")

// sieve finds secrets in text. The longest comes first, as it may contain another.
type sieve []needle

type needle struct {
	name        string
	value, mask []byte
	wide        bool // UTF-16
}

func (v *Vault) sieve(ctx context.Context) sieve {
	v.asked.Do(func() {
		if v.Guard == nil {
			return
		}
		secrets, err := v.Guard.Secrets(context.WithoutCancel(ctx)) // an interruption must not let one through
		if err != nil {
			v.Guard.Warn(fmt.Errorf("the memory was not checked for every secret: %w", err))
		}
		v.secrets = newSieve(secrets)
	})
	return v.secrets
}

func newSieve(secrets []Secret) (s sieve) {
	for _, secret := range secrets {
		if len(secret.Value) < shortestSecret {
			continue
		}
		mask := "[secret " + secret.Name + "]"
		s = append(s, needle{secret.Name, []byte(secret.Value), []byte(mask), false})
		for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
			s = append(s, needle{secret.Name, widen(secret.Value, order), widen(mask, order), true})
		}
	}
	// The order is total, since the same history must always be masked the same way.
	slices.SortStableFunc(s, func(a, b needle) int { return cmp.Or(len(b.value)-len(a.value), cmp.Compare(a.name, b.name)) })
	return s
}

func widen(text string, order binary.AppendByteOrder) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

// hit is the first place in a text that holds a secret.
type hit struct {
	name string
	line int
}

// mask returns data with each secret replaced by its name, and leaves data as it is.
func (s sieve) mask(data []byte) (masked []byte, hits []hit) {
	mayBeWide := len(s) > 0 && bytes.IndexByte(data, 0) >= 0
	for _, n := range s {
		if n.wide && !mayBeWide {
			continue
		}
		if before, _, found := bytes.Cut(data, n.value); found {
			hits = append(hits, hit{n.name, 1 + bytes.Count(before, []byte("\n"))})
			data = bytes.ReplaceAll(data, n.value, n.mask)
		}
	}
	slices.SortStableFunc(hits, func(a, b hit) int { return a.line - b.line })
	return data, hits
}

func (s sieve) maskText(text string) (string, []hit) {
	masked, hits := s.mask([]byte(text))
	return string(masked), hits
}

// Mask returns text with any secret replaced by its name, for a message or a log.
func (v *Vault) Mask(ctx context.Context, text string) string {
	text, _ = v.sieve(ctx).maskText(text)
	return text
}

// Masked reads the notes with any secret replaced by its name. History has none,
// but a note that is ignored, not yet committed or older than the secret may.
func (v *Vault) Masked(ctx context.Context) notes.Reader {
	s := v.sieve(ctx)
	return notes.Reader{Dir: v.Dir, Mask: func(data []byte) []byte {
		data, _ = s.mask(data)
		return data
	}}
}

// check fails with ErrSecret if a commit would add one. Files come before the
// message, which is often made from them.
func (s sieve) check(objects git.Objects, changes []git.Change, message string) error {
	if len(s) == 0 {
		return nil
	}
	stop := func(where string, h hit) error {
		return hint.With(fmt.Errorf("%s %w %s", where, ErrSecret, h.name),
			"history is kept and shared, so write the secret's name in place of its value, then repeat the command")
	}
	for _, c := range changes {
		if !c.New.IsFile() {
			continue
		}
		if path, hits := s.maskText(c.Path); hits != nil {
			return stop("the name of "+path, hits[0])
		}
		data, err := objects.Blob(c.New.ID)
		if err != nil {
			return err
		}
		if _, hits := s.mask(data); hits != nil {
			return stop(fmt.Sprintf("%s:%d", c.Path, hits[0].line), hits[0])
		}
	}
	if _, hits := s.maskText(message); hits != nil {
		return stop("the commit's message", hits[0])
	}
	return nil
}
