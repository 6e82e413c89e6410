package spec

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

const testARN = "arn:aws:iam::123456789012:role/agent"

func TestRoleCheck(t *testing.T) {
	for role, flaw := range map[Role]string{
		{}: "", {ARN: testARN}: "", {ARN: testARN, S3Prefix: "s3://bucket"}: "",
		{ARN: testARN, Policy: `{"Statement": []}` + strings.Repeat(" ", maxPolicy)}: "",
		{ARN: "agent"}: "not the ARN", {ARN: "arn:aws:iam::123456789012:user/me"}: "not the ARN",
		{S3Prefix: "s3://bucket/a"}: "no AWS role",
		{ARN: testARN, Policy: `{"Statement": []}`, S3Prefix: "s3://bucket/a"}: "combined",
		{ARN: testARN, Policy: " "}: "not JSON", {ARN: testARN, Policy: "{}"}: "no Statement",
		{ARN: testARN, S3Prefix: "s3://bucket/" + strings.Repeat("a", maxPolicy)}: "STS takes 2048",
	} {
		expect.Error(t, role.Check(), flaw)
	}
	for _, prefix := range []string{"bucket/a", "s3://", "s3://*/a", "s3://b//", "s3://b/a/..", "s3://b/a*", "s3://b/a?", "s3://b/${aws:userid}"} {
		expect.Error(t, Role{ARN: testARN, S3Prefix: prefix}.Check(), prefix)
	}
}
