package secrets

import (
	"context"
	"errors"
)

// Seal encrypts data with the store's key, for a caller that keeps the result elsewhere.
func (s Store) Seal(ctx context.Context, data []byte) (sealed []byte, err error) {
	c, err := s.read()
	if err != nil {
		return nil, err
	}
	if c.Key != (key{}) {
		return s.seal(ctx, &c.Key, string(data))
	}
	err = s.change(ctx, func(c *contents) (err error) {
		sealed, err = s.seal(ctx, &c.Key, string(data))
		return err
	})
	return sealed, err
}

// ErrUnsealable reports data that is damaged, or was sealed with another key.
var ErrUnsealable = errors.New("is damaged, or was encrypted with a key that is gone")

// Unseal undoes Seal.
func (s Store) Unseal(ctx context.Context, sealed []byte) ([]byte, error) {
	c, err := s.read()
	if err != nil {
		return nil, err
	}
	if c.Key == (key{}) {
		return nil, ErrUnsealable
	}
	identity, err := s.identity(ctx, c.Key, mayPrompt)
	if err != nil {
		return nil, err
	}
	data, err := decrypt(sealed, identity)
	if err != nil {
		return nil, ErrUnsealable
	}
	return data, nil
}
