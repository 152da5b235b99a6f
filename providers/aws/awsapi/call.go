package awsapi

import (
	"context"
	"errors"
	"fmt"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cloudhook-dev/cloudhook/providers"
)

var (
	opGetCallerIdentity = providers.Operation{Name: "sts:GetCallerIdentity"}

	opDescribeInstances   = providers.Operation{Name: "ec2:DescribeInstances"}
	opDescribeZones       = providers.Operation{Name: "ec2:DescribeAvailabilityZones"}
	opDescribeTopology    = providers.Operation{Name: "ec2:DescribeInstanceTopology"}
	opDescribeDHCPOptions = providers.Operation{Name: "ec2:DescribeDhcpOptions"}
	opDescribeVPCs        = providers.Operation{Name: "ec2:DescribeVpcs"}

	opDescribeBalancers    = providers.Operation{Name: "elasticloadbalancing:DescribeLoadBalancers"}
	opDescribeTargetGroups = providers.Operation{Name: "elasticloadbalancing:DescribeTargetGroups"}
	opDescribeAttributes   = providers.Operation{Name: "elasticloadbalancing:DescribeTargetGroupAttributes"}
	opDescribeTargetHealth = providers.Operation{Name: "elasticloadbalancing:DescribeTargetHealth"}
	opRegisterTargets      = providers.Operation{Name: "elasticloadbalancing:RegisterTargets", Write: true}
	opDeregisterTargets    = providers.Operation{Name: "elasticloadbalancing:DeregisterTargets", Write: true}
	opRegisterInstances    = providers.Operation{Name: "elasticloadbalancing:RegisterInstancesWithLoadBalancer", Write: true}
	opDeregisterInstances  = providers.Operation{Name: "elasticloadbalancing:DeregisterInstancesFromLoadBalancer", Write: true}
)

// call sends one request with a method of an SDK client.
func call[In, Out, Options any](ctx context.Context, c *Cloud, op providers.Operation,
	method func(context.Context, In, ...func(*Options)) (Out, error), in In,
) (Out, error) {
	return withLogin(ctx, c, func(awssdk.Credentials) (Out, error) {
		return providers.Do(ctx, op, func(ctx context.Context) (Out, error) { return classified(method(ctx, in)) })
	})
}

// withLogin runs send with credentials at hand, and once more with new ones if
// AWS refuses them, since a session can be revoked before it expires.
func withLogin[Out any](ctx context.Context, c *Cloud, send func(awssdk.Credentials) (Out, error)) (out Out, _ error) {
	for again := false; ; again = true {
		key, err := classified(c.credentials.Retrieve(ctx))
		if err != nil {
			return out, fmt.Errorf("get AWS credentials: %w", err)
		}
		out, err = send(key)
		cache, canRenew := c.credentials.(interface{ Invalidate() })
		if again || !canRenew || !errors.Is(err, providers.ErrUnauthenticated) {
			return out, err
		}
		cache.Invalidate()
	}
}

// maxPages ends a list whose tokens never do. It is a million instances.
const maxPages = 1000

// eachPage calls read with each page's token until read returns no next one.
func eachPage(op providers.Operation, read func(token *string) (next *string, err error)) error {
	seen := map[string]bool{}
	for token := (*string)(nil); len(seen) < maxPages; {
		next, err := read(token)
		if err != nil || awssdk.ToString(next) == "" {
			return err
		}
		if seen[*next] {
			return fmt.Errorf("%s: the same page came twice; check the endpoint", op.Name)
		}
		seen[*next], token = true, next
	}
	return fmt.Errorf("%s: the list has more than the limit of %d pages; check the endpoint", op.Name, maxPages)
}
