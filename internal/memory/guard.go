package memory

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/redact"
	"github.com/sandbox/sandbox/internal/spec"
)

// SecretsOf converts a map from name to value into the list that Guard.Secrets returns.
func SecretsOf(values map[string]string) (secrets []spec.Secret) {
	for name, value := range values {
		secrets = append(secrets, spec.Secret{Name: name, Value: value})
	}
	return secrets
}

// Guard keeps secrets out of a vault's history.
type Guard struct {
	// Secrets lists the secrets. An open vault calls it at most once, when there is
	// something to check, and sets no timeout. On an error it returns the secrets
	// that it could read, and commits go on.
	Secrets func(context.Context) ([]spec.Secret, error)
	// Warn receives the error from Secrets.
	Warn func(error)
}

// ErrSecret reports a commit that was refused because it holds a secret.
var ErrSecret = errors.New("holds the secret")

// secretSet finds the guard's secrets in text.
type secretSet struct{ redact.Set }

type hit = redact.Hit

func (v *Vault) secretSet(ctx context.Context) *secretSet {
	v.secretsOnce.Do(func() {
		if v.Guard == nil {
			return
		}
		secrets, err := v.Guard.Secrets(context.WithoutCancel(ctx)) // an interruption must not let a secret through
		if err != nil {
			v.Guard.Warn(fmt.Errorf("the memory was not checked for every secret: %w", err))
		}
		for _, secret := range secrets {
			v.secrets.Add(secret.Name, secret.Value)
		}
	})
	return &v.secrets
}

// Mask returns text with any secret replaced by its name, for a message or a log.
func (v *Vault) Mask(ctx context.Context, text string) string {
	text, _ = v.secretSet(ctx).NamedString(text)
	return text
}

// Masked reads the notes with any secret replaced by its name. The guard keeps secrets
// out of new commits, but not out of notes that are ignored, uncommitted or older than the secret.
func (v *Vault) Masked(ctx context.Context) notes.Reader {
	s := v.secretSet(ctx)
	return notes.Reader{Dir: v.Dir, Mask: func(data []byte) []byte {
		data, _ = s.Named(data)
		return data
	}}
}

// check fails with ErrSecret if a commit would add a secret. It checks the files
// before the message, which is often generated from them.
func (s *secretSet) check(objects git.Objects, changes []git.Change, message string) error {
	if s.IsEmpty() {
		return nil
	}
	stop := func(where string, h hit) error {
		return hint.With(fmt.Errorf("%s %w %s", where, ErrSecret, h.Name),
			"history is kept and shared, so write the secret's name in place of its value, then repeat the command")
	}
	for _, c := range changes {
		if !c.New.IsFile() {
			continue
		}
		if path, hits := s.NamedString(c.Path); hits != nil {
			return stop("the name of "+path, hits[0])
		}
		data, err := objects.Blob(c.New.ID)
		if err != nil {
			return err
		}
		if _, hits := s.Named(data); hits != nil {
			return stop(fmt.Sprintf("%s:%d", c.Path, hits[0].Line), hits[0])
		}
	}
	if _, hits := s.NamedString(message); hits != nil {
		return stop("the commit's message", hits[0])
	}
	return nil
}
