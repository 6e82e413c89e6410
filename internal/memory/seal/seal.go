// Package seal encrypts and decrypts with age, and finds the user's keys for it.
package seal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"

	"github.com/sandbox/sandbox/internal/hint"
)

// Recipients is a sorted list of public keys in age's format, without comments.
type Recipients []string

// ReadRecipients parses arguments that are public keys, or files with one key per line.
func ReadRecipients(given []string) (Recipients, error) {
	var all Recipients
	for _, arg := range given {
		data, err := os.ReadFile(arg)
		source := arg
		switch {
		case err == nil:
		case strings.HasPrefix(arg, "age1"), strings.Contains(arg, " AAAA"), isPrivate(arg):
			data, source = []byte(arg), "the recipient"
		case errors.Is(err, fs.ErrNotExist):
			return nil, hint.With(fmt.Errorf("%q is neither a public key nor a file", arg), recipientHint)
		default:
			return nil, err
		}
		keys, err := parseRecipients(string(data))
		if err != nil {
			return nil, hint.With(fmt.Errorf("%s %w", source, err), recipientHint)
		}
		all = all.With(keys...)
	}
	if len(all) > 0 {
		if _, err := all.Seal(nil); err != nil { // some kinds cannot be mixed
			return nil, hint.With(err, recipientHint)
		}
	}
	return all, nil
}

const recipientHint = "give a public key (age1…, ssh-ed25519 or ssh-rsa), or a file of them such as ~/.ssh/id_ed25519.pub"

func isPrivate(text string) bool {
	return strings.Contains(text, "AGE-SECRET-KEY-") || strings.Contains(text, "PRIVATE KEY")
}

// parseRecipients never quotes text, which may be a secret given by mistake.
func parseRecipients(text string) (keys Recipients, err error) {
	if isPrivate(text) {
		return nil, errors.New("holds a private key")
	}
	for number, line := range strings.Split(text, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		key := words[0]
		if strings.HasPrefix(key, "ssh-") && len(words) > 1 {
			key += " " + words[1]
		}
		if _, err := parseRecipient(key); err != nil {
			return nil, fmt.Errorf("has no key that age can use on line %d", number+1)
		}
		keys = keys.With(key)
	}
	if len(keys) == 0 {
		return nil, errors.New("holds no key")
	}
	return keys, nil
}

func parseRecipient(key string) (age.Recipient, error) {
	if strings.HasPrefix(key, "ssh-") {
		return agessh.ParseRecipient(key)
	}
	parsed, err := age.ParseRecipients(strings.NewReader(key))
	if err != nil {
		return nil, err
	}
	return parsed[0], nil
}

// With returns the union of r and more.
func (r Recipients) With(more ...string) Recipients {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(r, more))))
}

// Encrypt writes src to dst, for any one of r to read.
func (r Recipients) Encrypt(dst io.Writer, src io.Reader) error {
	recipients := make([]age.Recipient, len(r))
	for i, key := range r {
		var err error
		if recipients[i], err = parseRecipient(key); err != nil {
			return err
		}
	}
	w, err := age.Encrypt(dst, recipients...)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, src)
	return errors.Join(err, w.Close())
}

// Seal is Encrypt in memory.
func (r Recipients) Seal(data []byte) ([]byte, error) {
	var sealed bytes.Buffer
	err := r.Encrypt(&sealed, bytes.NewReader(data))
	return sealed.Bytes(), err
}
