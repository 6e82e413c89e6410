package objstore

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strings"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// The values of Traits.ETag.
const (
	quotedETag = "quoted"
	bareETag   = "bare"
)

func (b *bucket) Put(ctx context.Context, key string, body io.ReadSeeker, was Version) error {
	sum := md5.New()
	if _, err := io.Copy(sum, body); err != nil {
		return err
	}
	in := s3.PutObjectInput{Bucket: &b.name, Key: new(b.prefix + key), Body: body, ContentMD5: new(base64.StdEncoding.EncodeToString(sum.Sum(nil)))}
	if was == Absent {
		in.IfNoneMatch = new("*")
	}
	if was == Absent || was == Any {
		return b.putWithSSE(ctx, in)
	}

	// Some versions of Ceph, and so DigitalOcean Spaces, send a quoted ETag but refuse
	// one in If-Match. Both forms state the same condition, so trying both is safe.
	forms := map[string]string{quotedETag: string(was), bareETag: strings.Trim(string(was), `"`)}
	known := b.Traits().ETag
	form := cmp.Or(known, quotedETag)
	in.IfMatch = new(forms[form])
	err := b.putWithSSE(ctx, in)
	if known == "" && errors.Is(err, ErrChanged) && IsRejected(err) {
		form, in.IfMatch = bareETag, new(forms[bareETag])
		err = b.putWithSSE(ctx, in)
	}
	if err == nil {
		b.updateTraits(func(t *Traits) { t.ETag = form })
	} else if errors.Is(err, ErrNotFound) {
		return ErrChanged
	}
	return err
}

// putWithSSE tries encryption headers until the bucket's policy accepts one. S3
// reports only AccessDenied when they are missing.
func (b *bucket) putWithSSE(ctx context.Context, in s3.PutObjectInput) (err error) {
	for _, sse := range b.sseChoices() {
		in.ServerSideEncryption, in.SSEKMSKeyId = types.ServerSideEncryption(sse.Method), nil
		if sse.KMSKey != "" {
			in.SSEKMSKeyId = &sse.KMSKey
		}
		attempt := b.call(ctx, "PutObject", func(adjust func(*s3.Options)) error {
			if _, err := in.Body.(io.Seeker).Seek(0, io.SeekStart); err != nil {
				return err
			}
			_, err := b.client.PutObject(ctx, &in, adjust, unsignedBody)
			return err
		})
		switch {
		case attempt == nil, errors.Is(attempt, ErrChanged):
			b.updateTraits(func(t *Traits) { t.SSE = sse })
			return attempt
		case err != nil && !errors.Is(attempt, errDenied) && !errors.Is(attempt, ErrUnreachable):
			return err // the server has no such encryption, so the denial had another reason
		case !errors.Is(attempt, errDenied) || !IsRejected(attempt):
			return attempt
		}
		err = attempt
	}
	return err
}

// unsignedBody does over HTTP what the SDK does over HTTPS. The signature still
// covers Content-MD5, so a second hash of the body would only cost time.
func unsignedBody(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
}

// sseChoices returns the settings to try, in order. Those of an existing object come
// early, since that is the only way to learn a KMS key.
func (b *bucket) sseChoices() (choices []SSE) {
	if b.chosenSSE != (SSE{}) {
		return []SSE{b.chosenSSE}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, sse := range []SSE{b.traits.SSE, b.stored, {}, {Method: SSES3}, {Method: SSEKMS}} {
		if !slices.Contains(choices, sse) {
			choices = append(choices, sse)
		}
	}
	return choices
}
