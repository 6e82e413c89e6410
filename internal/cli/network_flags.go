package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
)

// networkOptions are the flags that say what a sandbox may reach.
type networkOptions struct {
	mode                               string
	allow, publish, secrets, noSecrets []string
	role, rolePolicyFile, roleS3Prefix string
}

func (o *networkOptions) addTo(cmd *cobra.Command) {
	f := cmd.Flags()
	choiceFlag(cmd, &o.mode, "net", "what it may reach", policy.Modes)
	f.StringSliceVar(&o.allow, "allow", nil, "let it reach `HOST[:PORT]`: a name, *.domain or CIDR; repeatable")
	f.StringSliceVarP(&o.publish, "publish", "p", nil, "open a `PORT` on the host's loopback, as [[ADDRESS:]HOST:]GUEST; repeatable")
	f.StringSliceVar(&o.secrets, "secret", nil, "let it use, but not read, the secret `NAME`; repeatable")
	f.StringSliceVar(&o.noSecrets, "no-secret", nil, "take the secret `NAME` away from it")
	f.StringVar(&o.role, "aws-role", "", "give it short-lived keys for the role `ARN`, or none")
	f.StringVar(&o.rolePolicyFile, "aws-policy", "", "narrow that role by the session policy in `FILE`")
	f.StringVar(&o.roleS3Prefix, "aws-prefix", "", "narrow that role to the `URL` s3://BUCKET/PREFIX")
	completeFlags(cmd, anyOf(secretCandidates), "secret", "no-secret")
	completeFlags(cmd, completeFiles, "aws-policy")
}

func (o *networkOptions) resolve() (n sandbox.Network, err error) {
	n.Mode = policy.Mode(o.mode)
	if n.Rules, err = parseRules(o.allow, false); err != nil {
		return n, err
	}
	if n.Ports, err = parsePorts(o.publish); err != nil {
		return n, err
	}
	for _, name := range o.secrets {
		n.Secrets = append(n.Secrets, sandbox.Choice[string]{Value: name})
	}
	for _, name := range o.noSecrets {
		n.Secrets = append(n.Secrets, sandbox.Choice[string]{Value: name, Off: true})
	}
	role := spec.Role{ARN: o.role, S3Prefix: o.roleS3Prefix}
	if o.rolePolicyFile != "" {
		if role.Policy, err = readPolicy(o.rolePolicyFile); err != nil {
			return n, err
		}
	}
	if role == (spec.Role{ARN: "none"}) {
		n.Role = &spec.Role{}
	} else if role != (spec.Role{}) {
		n.Role = &role
	}
	return n, nil
}

// readPolicy refuses an empty file, which would otherwise leave the role as wide as it is.
func readPolicy(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", hint.With(err, "--aws-policy takes a file of JSON")
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 1<<20))
	if err == nil && strings.TrimSpace(string(text)) == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return string(text), hint.With(err, "--aws-policy takes a file of JSON")
}

func parseRules(texts []string, deny bool) (rules []policy.Rule, _ error) {
	for _, text := range texts {
		host, err := policy.ParsePattern(text)
		if err == nil && !deny {
			err = host.CheckAllowable()
		}
		if err != nil {
			return nil, usageError{err}
		}
		rules = append(rules, policy.Rule{Host: host, Deny: deny})
	}
	return rules, nil
}

func parsePorts(texts []string) (choices []sandbox.Choice[spec.Port], _ error) {
	for _, text := range texts {
		port, err := spec.ParsePort(text)
		if err != nil {
			return nil, usageError{err}
		}
		for _, other := range choices {
			if other.Value != port && other.Value.Clashes(port) {
				return nil, usagef("the host's port %d is given twice", port.Host.Port())
			}
		}
		choices = append(choices, sandbox.Choice[spec.Port]{Value: port})
	}
	return choices, nil
}
