package objstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/sandbox/sandbox/internal/hint"
)

type bucket struct {
	client       *s3.Client
	location     string
	name, prefix string // the prefix is empty or ends in "/"
	chosenSSE    SSE
	retrying     func(cause error)

	mu     sync.Mutex
	traits Traits
	stored SSE // of the last object that was read
}

func openS3(ctx context.Context, location string, options Config) (Store, error) {
	b := &bucket{location: location, chosenSSE: options.SSE, retrying: options.Retrying}
	b.name, b.prefix, _ = strings.Cut(strings.TrimPrefix(location, "s3://")+"/", "/")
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
		if options.Endpoint != "" {
			o.BaseEndpoint = &options.Endpoint
		}
		o.UsePathStyle, o.HTTPClient = o.BaseEndpoint != nil, closingClient{o.HTTPClient}
		// Many stores lack the newer checksums; Put sends the one that all of them check.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		// R2 answers 429 to a second write of one key within a second.
		o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxBackoff = time.Second
			o.Retryables = append(o.Retryables, retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusTooManyRequests: {}}})
		})
	})
	b.traits.Server = cmp.Or(aws.ToString(b.client.Options().BaseEndpoint), "aws")
	if options.Known.Server == b.traits.Server {
		b.traits = options.Known
	}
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

func (b *bucket) Traits() Traits {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.traits
}

// updateTraits changes what is known of the server.
func (b *bucket) updateTraits(change func(*Traits)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.traits)
}

func (b *bucket) region() string { return cmp.Or(b.Traits().Region, b.client.Options().Region) }

// call makes a request, and repeats it once if the bucket turns out to be in another region.
// IsRejected holds for the error if the server refused the request and the SDK had not retried it.
func (b *bucket) call(ctx context.Context, action string, request func(func(*s3.Options)) error) error {
	repeated, region := false, b.region()
	adjust := func(o *s3.Options) {
		o.Region = region
		o.Retryer = reportingRetryer{o.Retryer.(aws.RetryerV2), func(cause error) {
			if repeated = true; b.retrying != nil {
				b.retrying(b.explain(ctx, cause, action))
			}
		}}
	}
	err := request(adjust)
	if answer := responseOf(err); answer.isWrongRegion() && answer.region != "" && answer.region != region {
		region = answer.region
		b.updateTraits(func(t *Traits) { t.Region = region })
		err = request(adjust)
	}
	if status := responseOf(err).status; !repeated && status >= http.StatusMultipleChoices && status < http.StatusInternalServerError {
		return rejected{b.explain(ctx, err, action)}
	}
	return b.explain(ctx, err, action)
}

// reportingRetryer reports each retry that the SDK makes.
type reportingRetryer struct {
	aws.RetryerV2
	retrying func(cause error)
}

func (r reportingRetryer) RetryDelay(attempt int, cause error) (time.Duration, error) {
	r.retrying(cause)
	return r.RetryerV2.RetryDelay(attempt, cause)
}

func (b *bucket) get(ctx context.Context, key string) (out *s3.GetObjectOutput, err error) {
	err = b.call(ctx, "GetObject", func(adjust func(*s3.Options)) (err error) {
		out, err = b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + key)}, adjust)
		return err
	})
	if err != nil {
		return nil, err
	}
	b.updateTraits(func(t *Traits) {
		t.Versioned = t.Versioned || cmp.Or(aws.ToString(out.VersionId), "null") != "null"
		b.stored = SSE{string(out.ServerSideEncryption), aws.ToString(out.SSEKMSKeyId)}
	})
	out.Body = download{out.Body, b.location}
	return out, nil
}

// download reports a read error as ErrUnreachable, so it is not mistaken for a damaged object.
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

func (b *bucket) List(ctx context.Context, dir string) ([]Object, error) {
	var objects []Object
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.prefix + dir)})
	for pages.HasMorePages() {
		var page *s3.ListObjectsV2Output
		err := b.call(ctx, "ListBucket", func(adjust func(*s3.Options)) (err error) {
			page, err = pages.NextPage(ctx, adjust)
			return err
		})
		if err != nil {
			return nil, err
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
	err := b.call(ctx, "DeleteObject", func(adjust func(*s3.Options)) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: new(b.prefix + key)}, adjust)
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
