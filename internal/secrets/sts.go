package secrets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

const (
	// lifetime is the shortest session that STS grants.
	lifetime = 15 * time.Minute
	// renewAfter keeps more than ten minutes of life in the keys that are served, since below that
	// botocore insists on new ones. Below fifteen minutes botocore asks before every request, which is
	// why keys are cached.
	renewAfter = 4 * time.Minute
	// minCallInterval is the least time between two calls to STS, whatever a guest does.
	minCallInterval = 10 * time.Second
	// assumeTimeout bounds a call to STS, with its retries.
	assumeTimeout = 20 * time.Second
	// renewalWait is how long a guest waits for new keys while the old ones are still valid. botocore
	// times out after two seconds.
	renewalWait = time.Second
	// minRemaining is the shortest remaining life of keys that are still served.
	minRemaining = time.Minute

	defaultRegion = "us-east-1"
)

// Issuer serves a role's keys in the container-credentials protocol of the AWS
// SDKs. It answers a GET of any path and checks no token, so only the guest
// must be able to reach it.
type Issuer struct {
	client *sts.Client
	input  sts.AssumeRoleInput
	now    func() time.Time

	mu      sync.Mutex
	keys    containerKeys
	issued  time.Time     // when keys were asked for
	tried   time.Time     // when the last call ended
	failure error         // of the last call
	pending chan struct{} // closed when the call under way ends
}

type containerKeys struct {
	AccessKeyID     string `json:"AccessKeyId"`
	SecretAccessKey string
	Token           string
	Expiration      time.Time
}

// NewIssuer returns an issuer that assumes role with the host's AWS
// configuration. It does not call STS yet. The session's name, which
// CloudTrail shows, is made to fit the rules of STS.
func NewIssuer(ctx context.Context, role spec.Role, sessionName string) (*Issuer, error) {
	policy, err := role.SessionPolicy()
	if err != nil {
		return nil, err
	}
	cfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, hint.With(fmt.Errorf("cannot read the AWS configuration: %w", err), "check AWS_PROFILE and ~/.aws/config")
	}
	cfg.Region = cmp.Or(cfg.Region, defaultRegion)
	if cfg.Credentials != nil {
		cfg.Credentials = hostCredentials{cfg.Credentials}
	}
	// Use the wall clock, since the monotonic one stops while a laptop sleeps.
	i := &Issuer{client: sts.NewFromConfig(cfg), now: func() time.Time { return time.Now().Round(0) }}
	i.input = sts.AssumeRoleInput{
		RoleArn:         &role.ARN,
		RoleSessionName: new(fitSessionName(sessionName)),
		DurationSeconds: new(int32(lifetime / time.Second)),
	}
	if policy != "" {
		i.input.Policy = &policy
	}
	return i, nil
}

var errNoCredentials = errors.New("this host has no usable AWS credentials")

// hostCredentials marks the failures that come before any call to STS.
type hostCredentials struct{ aws.CredentialsProvider }

func (h hostCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := h.CredentialsProvider.Retrieve(ctx)
	if err != nil {
		// The cause can quote all that a credential_process printed.
		return credentials, errNoCredentials
	}
	return credentials, nil
}

func fitSessionName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) || strings.ContainsRune("_+=,.@-", r) {
			return r
		}
		return '-'
	}, name)
	if len(name) < 2 {
		name = "sandbox-" + name
	}
	return name[:min(len(name), 64)]
}

// Env returns the settings, none of them secret, that a guest's AWS clients need.
func (i *Issuer) Env() []string {
	region := i.client.Options().Region
	return []string{"AWS_REGION=" + region, "AWS_DEFAULT_REGION=" + region}
}

// Prime gets the first keys, so that a role which cannot be assumed is reported to the user at
// once rather than failing later in the guest.
func (i *Issuer) Prime(ctx context.Context) error {
	_, err := i.current(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	arn := *i.input.RoleArn
	refusal, refused := errors.AsType[smithy.APIError](err)
	switch {
	case errors.Is(err, errNoCredentials):
		return hint.With(fmt.Errorf("cannot assume %s: %w", arn, errNoCredentials),
			"set AWS_PROFILE or run `aws sso login`, until `aws sts get-caller-identity` works")
	case !refused:
		if cause, ok := errors.AsType[*url.Error](err); ok {
			err = cause
		}
		return hint.With(fmt.Errorf("cannot assume %s: %w", arn, err), "check the network, AWS_REGION and AWS_ENDPOINT_URL_STS")
	}
	next := "check the role, and that `aws sts get-caller-identity` works on this host"
	switch refusal.ErrorCode() {
	case "AccessDenied":
		next = "check the host's AWS credentials, and that the role's trust policy allows them sts:AssumeRole"
	case "MalformedPolicyDocument", "PackedPolicyTooLarge":
		next = "correct or shorten the session policy"
	}
	// Some refusals go on to quote the signed request, with the host's session token.
	reason, _, _ := strings.Cut(refusal.ErrorMessage(), "\n")
	return hint.With(fmt.Errorf("cannot assume %s: %s: %s", arn, refusal.ErrorCode(), reason), "%s", next)
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet {
		w.Header().Set("Allow", http.MethodGet)
		refuse(w, http.StatusMethodNotAllowed, "MethodNotAllowed", "use GET")
		return
	}
	keys, err := i.current(r.Context())
	if err != nil {
		// Errors from STS and the SDK can name the host's identity, keys and files.
		refuse(w, http.StatusBadGateway, "AssumeRoleFailed", "the host cannot assume the role; ask the user to check its AWS login")
		return
	}
	_ = json.NewEncoder(w).Encode(keys)
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"code": code, "message": message})
}

// current returns keys that are still valid, and renews them when they are due.
func (i *Issuer) current(ctx context.Context) (containerKeys, error) {
	i.mu.Lock()
	if i.pending == nil && !i.isRecent(i.issued, renewAfter) && !i.isRecent(i.tried, minCallInterval) {
		i.pending = make(chan struct{})
		go i.renew()
	}
	pending := i.pending
	var renewalTimeout <-chan time.Time
	if i.isRecent(i.issued, lifetime-minRemaining) {
		renewalTimeout = time.After(renewalWait)
	}
	i.mu.Unlock()

	if pending != nil {
		select {
		case <-pending:
		case <-renewalTimeout:
		case <-ctx.Done():
			return containerKeys{}, context.Cause(ctx)
		}
	}

	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.isRecent(i.issued, lifetime-minRemaining) {
		return containerKeys{}, cmp.Or(i.failure, errors.New("the keys have expired"))
	}
	return i.keys, nil
}

// isRecent reports whether t is less than limit ago. A time in the future is not, since the clock
// may have been set back.
func (i *Issuer) isRecent(t time.Time, limit time.Duration) bool {
	age := i.now().Sub(t)
	return 0 <= age && age < limit
}

// renew calls STS. It uses no request's context, or a guest could trigger more calls by hanging up.
func (i *Issuer) renew() {
	ctx, cancel := context.WithTimeout(context.Background(), assumeTimeout)
	defer cancel()
	asked := i.now()
	out, err := i.client.AssumeRole(ctx, &i.input)
	if err == nil && (out.Credentials == nil || out.Credentials.Expiration == nil) {
		err = errors.New("the reply holds no keys")
	}

	i.mu.Lock()
	defer i.mu.Unlock()
	if err == nil {
		c := out.Credentials
		i.issued = asked
		i.keys = containerKeys{
			aws.ToString(c.AccessKeyId), aws.ToString(c.SecretAccessKey), aws.ToString(c.SessionToken),
			c.Expiration.UTC().Truncate(time.Second),
		}
	}
	i.tried, i.failure = i.now(), err
	close(i.pending)
	i.pending = nil
}
