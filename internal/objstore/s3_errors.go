package objstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sandbox/sandbox/internal/hint"
)

var errDenied = errors.New("is denied")

// errorResponse is the server's response inside an SDK error. It is zero if there was none.
type errorResponse struct {
	status                int
	code, message, region string
}

func responseOf(err error) (a errorResponse) {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		a.code, a.message = api.ErrorCode(), api.ErrorMessage()
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		a.status, a.region = response.HTTPStatusCode(), response.Response.Header.Get("X-Amz-Bucket-Region")
	}
	return a
}

func (a errorResponse) isWrongRegion() bool {
	return a.status == http.StatusMovedPermanently || a.code == "InvalidRegion" || a.code == "IllegalLocationConstraintException" ||
		a.code == "AuthorizationHeaderMalformed" && strings.Contains(a.message, "region")
}

// explain turns the SDK's error, if any, into a message with a hint.
func (b *bucket) explain(ctx context.Context, err error, action string) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if sending, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return unreachable(b.location, sending.Err)
	}
	a := responseOf(err)
	status, code, message := a.status, a.code, a.message
	switch {
	case code == "NoSuchKey":
		return ErrNotFound
	case status == http.StatusPreconditionFailed, status == http.StatusConflict:
		return ErrChanged
	case code == "NoSuchBucket":
		return hint.With(fmt.Errorf("the bucket %s does not exist", b.name), "check its name and the endpoint, or create it with `aws s3 mb s3://%s`", b.name)
	case a.isWrongRegion():
		err := hint.WithDetail(fmt.Errorf("the bucket %s is in another region than %s", b.name, b.region()), message)
		return hint.With(err, "set AWS_REGION, or the region of your AWS profile")
	case code == "InvalidAccessKeyId", code == "SignatureDoesNotMatch", code == "InvalidToken", code == "InvalidTokenId":
		return hint.With(fmt.Errorf("the AWS credentials for %s are wrong (%s)", b.location, code), "`aws configure list` shows which are in use")
	case code == "ExpiredToken", code == "TokenRefreshRequired":
		return hint.With(fmt.Errorf("the AWS credentials for %s have expired", b.location), "get new ones; with SSO, run `aws sso login`")
	case code == "RequestTimeTooSkewed":
		return hint.With(fmt.Errorf("%s refuses this machine's clock", b.location), "set the time")
	case status == http.StatusForbidden:
		err := fmt.Errorf("access to %s %w (s3:%s)", b.location, errDenied, action)
		next := "allow s3:ListBucket, and s3:GetObject, s3:PutObject and s3:DeleteObject under the prefix"
		if action == "PutObject" {
			next += "; if the bucket demands one KMS key, name it with `sandbox memory push --kms-key`"
		}
		return hint.With(err, "%s", next)
	case status == http.StatusNotImplemented && action == "PutObject":
		return errNoConditions("has no")
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return unreachable(b.location, fmt.Errorf("it answers %d %s", status, cmp.Or(message, code)))
	}
	return hint.With(fmt.Errorf("%s: %w", b.location, err), "check the URL, and that the endpoint is an S3 server")
}

func unreachable(location string, cause error) error {
	if request, ok := errors.AsType[*url.Error](cause); ok {
		cause = request.Err
	}
	return hint.With(fmt.Errorf("%w %s: %w", ErrUnreachable, location, cause), "check the network and the endpoint, then repeat the command; nothing is lost")
}
