package awsapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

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

// errorKinds outranks the HTTP status, which on AWS is 400 for nearly everything.
// InvalidInstanceID.NotFound is missing on purpose: only Get may conclude that.
var errorKinds = map[string]error{
	"RequestLimitExceeded": providers.ErrThrottled,
	"RequestThrottled":     providers.ErrThrottled,
	"Throttling":           providers.ErrThrottled,
	"ThrottlingException":  providers.ErrThrottled,
	"DependencyThrottle":   providers.ErrThrottled,

	"AuthFailure":           providers.ErrUnauthenticated,
	"ExpiredToken":          providers.ErrUnauthenticated,
	"ExpiredTokenException": providers.ErrUnauthenticated,
	"IncompleteSignature":   providers.ErrUnauthenticated,
	"InvalidClientTokenId":  providers.ErrUnauthenticated,
	"InvalidIdentityToken":  providers.ErrUnauthenticated,
	"RequestExpired":        providers.ErrUnauthenticated,
	"SignatureDoesNotMatch": providers.ErrUnauthenticated,

	"AccessDenied":          providers.ErrDenied,
	"AccessDeniedException": providers.ErrDenied,
	"UnauthorizedOperation": providers.ErrDenied,

	"IDPCommunicationError":       providers.ErrUnavailable,
	"InvalidInstanceID.Malformed": providers.ErrMalformedID,

	"LoadBalancerNotFound":            providers.ErrNotFound,
	"TargetGroupNotFound":             providers.ErrNotFound,
	"InvalidInstance":                 providers.ErrUnsuitable,
	"InvalidTarget":                   providers.ErrUnsuitable,
	"TooManyRegistrationsForTargetId": providers.ErrUnsuitable,
	"LimitExceeded":                   providers.ErrQuota,
	"TooManyTargets":                  providers.ErrQuota,
}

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

// classified gives an SDK error its kind, and takes secrets out of it.
func classified[Out any](out Out, err error) (Out, error) {
	if err == nil {
		return out, nil
	}
	if known, ok := errors.AsType[*providers.Error](err); ok {
		return out, known
	}
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		// The SDK quotes the process's output.
		return out, &providers.Error{Kind: providers.ErrUnauthenticated, Err: errors.New("credential_process failed; run it by hand to see why")}
	}
	failure := &providers.Error{Err: err}
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && reply.Response != nil && reply.Response.Response != nil {
		failure = providers.HTTPError(reply.Response.StatusCode, reply.Response.Header, err)
	}
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	if failure.Kind == nil && !errors.Is(err, context.Canceled) && (unsent || errors.Is(err, io.ErrUnexpectedEOF)) {
		failure.Kind = providers.ErrUnavailable
	}
	code, message := apiError(err)
	if kind := errorKinds[code]; kind != nil {
		failure.Kind = kind
	}
	if failure.Is(providers.ErrUnauthenticated) && code != "" {
		// The lines after the first repeat the signed request, session token included.
		firstLine, _, _ := strings.Cut(message, "\n")
		failure.Err = &smithy.GenericAPIError{Code: code, Message: firstLine}
	}
	return out, failure
}

func apiError(err error) (code, message string) {
	if reply, ok := errors.AsType[smithy.APIError](err); ok {
		return reply.ErrorCode(), reply.ErrorMessage()
	}
	return "", ""
}

// eachPage calls read with each page's token until read returns no next one.
func eachPage(op providers.Operation, read func(token *string) (next *string, err error)) error {
	seen := map[string]bool{}
	for token := (*string)(nil); ; {
		next, err := read(token)
		if err != nil || awssdk.ToString(next) == "" {
			return err
		}
		if seen[*next] {
			return fmt.Errorf("%s: the same page came twice; check the endpoint", op.Name)
		}
		seen[*next], token = true, next
	}
}
