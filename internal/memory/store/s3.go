package store

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sandbox/sandbox/internal/hint"
)

type bucket struct {
	client       *s3.Client
	location     string
	name, prefix string // the prefix is empty or ends in "/"
}

func openS3(ctx context.Context, location string, options Options) (Store, error) {
	b := &bucket{location: location}
	b.name, b.prefix, _ = strings.Cut(strings.TrimPrefix(location, "s3://")+"/", "/")
	if os.Getenv("AWS_PROFILE") != "" {
		options.Profile = ""
	}
	if profile, name, ok := strings.Cut(b.name, "@"); ok { // as git-remote-s3 writes it
		options.Profile, b.name = profile, name
	}
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(options.Profile),
		config.WithDefaultRegion("us-east-1"),
		config.WithHTTPClient(httpClient()),
		config.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, hint.With(fmt.Errorf("reading the AWS configuration: %w", err), "`aws configure list-profiles` lists your profiles")
	}
	b.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		if options.Endpoint != "" && os.Getenv("AWS_ENDPOINT_URL") == "" && os.Getenv("AWS_ENDPOINT_URL_S3") == "" {
			o.BaseEndpoint = &options.Endpoint
		}
		o.UsePathStyle = o.BaseEndpoint != nil
		// Many stores lack the newer checksums; Put sends the one that all of them check.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.Retryer = retry.AddWithMaxBackoffDelay(o.Retryer, 500*time.Millisecond)
	})
	if endpoint := b.client.Options().BaseEndpoint; endpoint != nil {
		if u, err := url.Parse(*endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return nil, hint.With(fmt.Errorf("the S3 endpoint %q is not a URL", *endpoint), "write it as in https://host:9000")
		}
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		err = hint.WithDetail(fmt.Errorf("no AWS credentials for %s", location), err.Error())
		return nil, hint.With(err, "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; with SSO, run `aws sso login`")
	}
	return b, nil
}

// httpClient gives up on a server that has gone silent, so that an unattended
// push ends.
func httpClient() *awshttp.BuildableClient {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	return awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn}, nil
		}
	})
}

// watchedConn fails once nothing has moved, either way, for a while.
type watchedConn struct{ net.Conn }

const silence = 30 * time.Second

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(silence))
	return c.Conn.Write(p)
}

func (b *bucket) get(ctx context.Context, key string) (*s3.GetObjectOutput, error) {
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + key)})
	if err != nil {
		return nil, b.explain(ctx, err, "GetObject")
	}
	out.Body = download{out.Body, b.location}
	return out, nil
}

// download tells a broken connection from a damaged object.
type download struct {
	io.ReadCloser
	location string
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreachable(d.location, err)
	}
	return n, err
}

func (b *bucket) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	out, err := b.get(ctx, key)
	if err != nil {
		return nil, err
	}
	return out.Body, nil
}

func (b *bucket) Read(ctx context.Context, key string) ([]byte, Version, error) {
	out, err := b.get(ctx, key)
	if err != nil {
		return nil, Absent, err
	}
	defer out.Body.Close()
	data, err := readSmall(out.Body, b.location+"/"+key)
	return data, Version(aws.ToString(out.ETag)), err
}

func (b *bucket) Put(ctx context.Context, key string, body io.ReadSeeker, was Version) error {
	sum := md5.New()
	if _, err := io.Copy(sum, body); err != nil {
		return err
	}
	if _, err := body.Seek(0, io.SeekStart); err != nil {
		return err
	}
	in := &s3.PutObjectInput{Bucket: &b.name, Key: new(b.prefix + key), Body: body, ContentMD5: new(base64.StdEncoding.EncodeToString(sum.Sum(nil)))}
	switch was {
	case Any:
	case Absent:
		in.IfNoneMatch = new("*")
	default:
		in.IfMatch = new(string(was))
	}
	_, err := b.client.PutObject(ctx, in)
	if err = b.explain(ctx, err, "PutObject"); errors.Is(err, ErrNotFound) {
		return ErrChanged
	}
	return err
}

func (b *bucket) List(ctx context.Context, dir string) ([]Object, error) {
	var objects []Object
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.prefix + dir)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, b.explain(ctx, err, "ListBucket")
		}
		now, ok := awsmiddleware.GetServerTime(page.ResultMetadata)
		if !ok {
			now = time.Now()
		}
		for _, o := range page.Contents {
			objects = append(objects, Object{strings.TrimPrefix(aws.ToString(o.Key), b.prefix), aws.ToInt64(o.Size), now.Sub(aws.ToTime(o.LastModified))})
		}
	}
	return objects, nil
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: new(b.prefix + key)})
	if err = b.explain(ctx, err, "DeleteObject"); errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (b *bucket) Server() string { return cmp.Or(aws.ToString(b.client.Options().BaseEndpoint), "aws") }

// explain turns the SDK's error, if any, into a cause and a next step.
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
	var code, message, region string
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		code, message = api.ErrorCode(), api.ErrorMessage()
	}
	status := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status, region = response.HTTPStatusCode(), response.Response.Header.Get("X-Amz-Bucket-Region")
	}
	ours := b.client.Options().Region
	switch {
	case code == "NoSuchKey":
		return ErrNotFound
	case status == http.StatusPreconditionFailed, status == http.StatusConflict:
		return ErrChanged
	case code == "NoSuchBucket":
		return hint.With(fmt.Errorf("the bucket %s does not exist", b.name), "check its name and the endpoint, or create it with `aws s3 mb s3://%s`", b.name)
	case status == http.StatusMovedPermanently, code == "AuthorizationHeaderMalformed" && strings.Contains(message, "region"),
		code == "InvalidRegion", code == "IllegalLocationConstraintException":
		err := hint.WithDetail(fmt.Errorf("the bucket %s is in %s, not %s", b.name, cmp.Or(region, "another region"), ours), message)
		return hint.With(err, "set AWS_REGION=%s, or the region of your AWS profile", cmp.Or(region, "REGION"))
	case code == "InvalidAccessKeyId", code == "SignatureDoesNotMatch", code == "InvalidToken", code == "InvalidTokenId":
		return hint.With(fmt.Errorf("the AWS credentials for %s are wrong (%s)", b.location, code), "`aws configure list` shows which are in use")
	case code == "ExpiredToken", code == "TokenRefreshRequired":
		return hint.With(fmt.Errorf("the AWS credentials for %s have expired", b.location), "get new ones; with SSO, run `aws sso login`")
	case code == "RequestTimeTooSkewed":
		return hint.With(fmt.Errorf("%s refuses this machine's clock", b.location), "set the time")
	case status == http.StatusForbidden:
		return hint.With(fmt.Errorf("access to %s is denied (s3:%s)", b.location, action), "allow s3:ListBucket, and s3:GetObject, s3:PutObject and s3:DeleteObject under the prefix")
	case status == http.StatusNotImplemented && action == "PutObject":
		return errNoConditions("has no")
	case status >= http.StatusInternalServerError:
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
