package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"golang.org/x/sync/errgroup"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// imdsEndpoints ends with the one that IPv6-only instances can opt into.
var imdsEndpoints = []string{"http://169.254.169.254", "http://[fd00:ec2::254]"}

// Boot reads an instance's identity from IMDSv2.
type Boot struct{}

// Name implements [providers.BootSource].
func (Boot) Name() string { return Name }

// Detect recognises Nitro and Xen instances.
func (Boot) Detect(dmi func(string) string) bool {
	return dmi("sys_vendor") == "Amazon EC2" || dmi("bios_vendor") == "Amazon EC2" ||
		strings.HasSuffix(dmi("bios_version"), "amazon") ||
		dmi("sys_vendor") == "Xen" && strings.HasPrefix(strings.ToLower(dmi("product_uuid")), "ec2")
}

// Fetch takes two round trips: a new token, then every value at once.
func (Boot) Fetch(ctx context.Context, guest providers.Guest) (providers.Metadata, error) {
	return guest.Ask(imdsEndpoints, func(endpoint string) (providers.Metadata, error) {
		return fetchIMDS(ctx, guest, endpoint)
	})
}

func fetchIMDS(ctx context.Context, guest providers.Guest, endpoint string) (providers.Metadata, error) {
	client := imds.New(imds.Options{
		Endpoint:       endpoint,
		HTTPClient:     guest.HTTP,
		Retryer:        sdk.NopRetryer{},
		EnableFallback: sdk.FalseTernary,
		// AWS_EC2_METADATA_DISABLED is about credentials, which we do not read.
		ClientEnableState: imds.ClientEnabled,
	})
	var id, zone, region, hostname, ipv4, ipv6 string
	required := map[string]*string{"instance-id": &id, "placement/availability-zone": &zone, "placement/region": &region}
	optional := map[string]*string{"local-hostname": &hostname}
	if guest.WantAddresses {
		optional["local-ipv4"], optional["ipv6"] = &ipv4, &ipv6
	}

	group, ctx := errgroup.WithContext(ctx)
	for path, value := range required {
		group.Go(func() error { return readIMDS(ctx, client, path, value) })
	}
	for path, value := range optional {
		group.Go(func() error { return readIMDS(ctx, client, path, value) })
	}
	if err := group.Wait(); err != nil {
		return providers.Metadata{}, fmt.Errorf("IMDS at %s: %w", endpoint, err)
	}
	word := regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)+$`)
	for path, value := range required {
		if *value == "" {
			return providers.Metadata{}, fmt.Errorf("IMDS at %s has no %s yet", endpoint, path)
		}
		if !word.MatchString(*value) || value == &id && !strings.HasPrefix(id, "i-") {
			return providers.Metadata{}, fmt.Errorf("%w: %s from %s is not in EC2's format", providers.ErrBadMetadata, path, endpoint)
		}
	}

	metadata := providers.Metadata{InstanceID: id, ProviderID: ProviderID(zone, id), Names: Names(id, hostname, region)}
	if hostname == "" {
		metadata.NamesPending = "IMDS has no local-hostname yet"
	}
	metadata.AddAddress(nodename.FirstWord(ipv4))
	metadata.AddAddress(nodename.FirstWord(ipv6))
	return metadata, nil
}

// readIMDS leaves value empty if IMDS does not have it.
func readIMDS(ctx context.Context, client *imds.Client, path string, value *string) error {
	output, err := client.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
	if err != nil {
		return explainIMDS(path, err)
	}
	defer output.Content.Close()
	content, err := io.ReadAll(output.Content)
	*value = strings.TrimSpace(string(content))
	return err
}

// explainIMDS returns nil for a value that is merely absent.
func explainIMDS(path string, err error) error {
	var reply interface{ HTTPStatusCode() int }
	if !errors.As(err, &reply) {
		return fmt.Errorf("%s: %w", path, err)
	}
	// The SDK has no type for a failure to get the token.
	forToken := strings.Contains(err.Error(), "API token")
	if forToken {
		path = "session token"
	}
	switch status := reply.HTTPStatusCode(); {
	case status == http.StatusNotFound && !forToken:
		return nil
	case status == http.StatusForbidden:
		return fmt.Errorf("%s: status 403; enable the endpoint in the instance's metadata options", path)
	case status >= http.StatusMultipleChoices:
		return fmt.Errorf("%s: status %d %s", path, status, http.StatusText(status))
	}
	// Skip the SDK's layers of prefixes if the request itself failed.
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure
	}
	return fmt.Errorf("%s: %w", path, err)
}
