package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/sandbox/sandbox/internal/hint"
)

// maxPolicy is the most characters that STS takes in a session policy.
const maxPolicy = 2048

// Role is an AWS role for a guest, and what narrows it. The zero Role is none.
type Role struct {
	ARN string `json:"arn,omitempty"`
	// Policy is the JSON text of a session policy.
	Policy string `json:"policy,omitempty"`
	// S3Prefix, as s3://bucket/prefix, stands for a policy that allows that folder alone.
	S3Prefix string `json:"s3_prefix,omitempty"`
}

// Check says what is wrong with r, as far as that can be told without STS.
func (r Role) Check() error {
	if r == (Role{}) {
		return nil
	}
	_, err := r.SessionPolicy()
	return err
}

// SessionPolicy checks r and returns the policy to send, or "".
func (r Role) SessionPolicy() (policy string, err error) {
	role, err := arn.Parse(r.ARN)
	switch {
	case r.ARN == "":
		return "", hint.With(errors.New("there is no AWS role to assume"), "add --aws-role ARN")
	case err != nil || role.Service != "iam" || !strings.HasPrefix(role.Resource, "role/") || strings.HasSuffix(role.Resource, "/"):
		return "", hint.With(fmt.Errorf("%q is not the ARN of a role", r.ARN), "one looks like arn:aws:iam::123456789012:role/NAME")
	case r.Policy != "" && r.S3Prefix != "":
		// Statements add up, so the two together would allow more than either.
		return "", hint.With(errors.New("a session policy and an S3 prefix cannot be combined"), "put the prefix into the policy")
	case r.Policy != "":
		policy, err = compactPolicy(r.Policy)
	case r.S3Prefix != "":
		policy, err = prefixPolicy(role.Partition, r.S3Prefix)
	}
	if n := utf8.RuneCountInString(policy); n > maxPolicy {
		return "", hint.With(fmt.Errorf("the session policy has %d characters, and STS takes %d", n, maxPolicy),
			"shorten it, or move statements into the role")
	}
	return policy, err
}

func compactPolicy(text string) (string, error) {
	const cure = `one looks like {"Version": "2012-10-17", "Statement": [...]}`
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(strings.TrimPrefix(text, "\ufeff"))); err != nil {
		return "", hint.With(fmt.Errorf("the session policy is not JSON: %w", err), cure)
	}
	var policy struct{ Statement json.RawMessage }
	if json.Unmarshal(compact.Bytes(), &policy) != nil || policy.Statement == nil {
		return "", hint.With(errors.New("the session policy has no Statement"), cure)
	}
	return compact.String(), nil
}

type statement struct {
	Effect    string
	Action    []string
	Resource  string
	Condition map[string]map[string]string `json:",omitempty"`
}

func prefixPolicy(partition, address string) (string, error) {
	bucket, folder, err := parsePrefix(address)
	if err != nil {
		return "", err
	}
	bucket = "arn:" + partition + ":s3:::" + bucket
	objects := []string{"s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"}
	listing := statement{Effect: "Allow", Action: []string{"s3:ListBucket"}, Resource: bucket}
	if folder != "" {
		listing.Condition = map[string]map[string]string{"StringLike": {"s3:prefix": folder + "*"}}
	}
	policy, err := json.Marshal(map[string]any{"Version": "2012-10-17", "Statement": []statement{
		{Effect: "Allow", Action: objects, Resource: bucket + "/" + folder + "*"},
		listing,
		{Effect: "Allow", Action: []string{"s3:GetBucketLocation"}, Resource: bucket},
	}})
	return string(policy), err
}

// parsePrefix returns the folder with its final slash, so that "team" does not
// open "team-b". It is "" for a whole bucket.
func parsePrefix(address string) (bucket, folder string, err error) {
	rest, isS3 := strings.CutPrefix(address, "s3://")
	bucket, folder, _ = strings.Cut(rest, "/")
	isForeign := func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-._", r) }
	if folder != "" {
		folder = strings.TrimSuffix(folder, "/") + "/"
	}
	// MinIO cleans paths before it matches them, so these could name another folder.
	whole := "/" + bucket + "/" + folder
	isUnclean := path.Clean(whole)+"/" != whole
	switch {
	case !isS3 || bucket == "" || strings.ContainsFunc(bucket, isForeign) || isUnclean ||
		!utf8.ValidString(folder) || strings.ContainsFunc(folder, unicode.IsControl):
		return "", "", hint.With(fmt.Errorf("%q is not an S3 prefix", address), "one looks like s3://bucket/folder")
	case strings.ContainsAny(folder, "*?$"):
		// AWS has escapes for these, but servers differ on them, and a guess could widen the policy.
		return "", "", hint.With(fmt.Errorf("%q holds *, ? or $, which a policy would take for a pattern", address),
			"name the folder alone, which covers all that is below it, or write a policy for --aws-policy")
	}
	return bucket, folder, nil
}
