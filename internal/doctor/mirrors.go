package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/download"
)

// mirrorTimeout is how long one mirror gets to answer.
const mirrorTimeout = 10 * time.Second

// mirrors fetches and verifies the InRelease of each suite, as a pull would.
func mirrors(ctx context.Context, env config.Env) []Finding {
	main, security, err := debian.Sources(os.DirFS("/"), env.Get)
	if err != nil {
		return []Finding{failed("mirror", err)}
	}
	archive := debian.Archive{Keyring: debian.Keyring, Downloads: download.Client{Transport: env.Transport()}}
	findings := make([]Finding, 2)
	var tries sync.WaitGroup
	tries.Go(func() { findings[0] = tryMirrors(ctx, "mirror", archive, main) })
	tries.Go(func() { findings[1] = tryMirrors(ctx, "security", archive, security) })
	tries.Wait()
	return findings
}

// tryMirrors finds no failure, since what has been pulled works offline.
func tryMirrors(ctx context.Context, check string, archive debian.Archive, source debian.Source) Finding {
	var first error
	for _, mirror := range source.Mirrors {
		address, started := download.Redact(mirror), time.Now()
		attempt, cancel := context.WithTimeoutCause(ctx, mirrorTimeout, fmt.Errorf("%s gave no answer within %v", address, mirrorTimeout))
		_, err := archive.Release(attempt, debian.Source{Suite: source.Suite, Mirrors: []string{mirror}})
		switch cancel(); {
		case err != nil:
			first = cmp.Or(first, err)
		case first != nil:
			return Finding{check, Warning, fmt.Sprintf("%v; %s stands in", first, address), mirrorCure(first)}
		default:
			return Finding{check, OK, fmt.Sprintf("%s has %s, signed by Debian (%d ms)", address, source.Suite, time.Since(started).Milliseconds()), ""}
		}
	}
	return Finding{check, Warning, first.Error() + "; nothing can be pulled from " + source.Suite, mirrorCure(first)}
}

func mirrorCure(err error) string { return cmp.Or(hint.Of(err), "check the network and HTTPS_PROXY") }
