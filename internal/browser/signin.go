package browser

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sandbox/sandbox/internal/browser/chromium"
)

// Attend opens a window with state, for a person to use. An address that cannot
// be loaded is no error: the person sees why, and can go elsewhere.
func Attend(ctx context.Context, pipe io.ReadWriteCloser, state chromium.State, address string) (*chromium.Browser, error) {
	b, err := chromium.Attach(ctx, pipe, chromium.Options{State: state, Attended: true})
	if err == nil {
		err = b.NewTab(ctx)
	}
	if err == nil && address != "" {
		if err = b.Navigate(ctx, address); errors.Is(err, chromium.ErrUnreachable) {
			err = nil
		}
	}
	if err != nil {
		_ = pipe.Close()
		return nil, fmt.Errorf("the browser did not start: %w", err)
	}
	return b, nil
}
