package awsapi

import (
	"context"
	"errors"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/aws"
)

const (
	// settingLife is how long to trust a setting that an operator can change.
	settingLife = 5 * time.Minute
	// factLife is how long to trust what AWS does not change.
	factLife = 24 * time.Hour
	// optionalTimeout bounds a read that we can do without.
	optionalTimeout = 5 * time.Second
)

// accountZone is a zone's name, which stands for another zone in each account.
type accountZone struct{ account, name string }

// zoneID fails where upstream does: a Node gets its labels only once.
func (c *Cloud) zoneID(ctx context.Context, zone accountZone) (string, error) {
	id, fresh := c.zoneIDs.get(zone)
	if fresh || id != "" || zone.name == "" {
		return id, nil
	}
	out, err := call(ctx, c, opDescribeZones, c.clients.EC2.DescribeAvailabilityZones, nil)
	if err != nil {
		return "", err
	}
	for _, found := range out.AvailabilityZones {
		c.zoneIDs.put(accountZone{zone.account, awssdk.ToString(found.ZoneName)}, awssdk.ToString(found.ZoneId), factLife)
	}
	if id, _ = c.zoneIDs.get(zone); id == "" {
		c.zoneIDs.put(zone, "", settingLife)
	}
	return id, nil
}

// customDomains returns, by VPC, each DHCP domain name but the region's own.
// An empty one means that the VPC's hosts have bare names.
func (c *Cloud) customDomains(ctx context.Context, account string) map[string]string {
	domains, fresh := c.domains.get(account)
	if fresh {
		return domains
	}
	readCtx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	read, err := c.readCustomDomains(readCtx)
	if err != nil {
		c.domains.put(account, domains, doWithout(ctx, err, "a Node with no provider ID is not found by a name in a custom DHCP domain"))
		return domains
	}
	c.domains.put(account, read, settingLife)
	return read
}

func (c *Cloud) readCustomDomains(ctx context.Context) (map[string]string, error) {
	usual := aws.Names("", "host", c.region).InstanceName
	byOptions := map[string]string{}
	err := eachPage(opDescribeDHCPOptions, func(token *string) (*string, error) {
		page, err := call(ctx, c, opDescribeDHCPOptions, c.clients.EC2.DescribeDhcpOptions,
			&ec2.DescribeDhcpOptionsInput{MaxResults: awssdk.Int32(pageSize), NextToken: token})
		if err != nil {
			return nil, err
		}
		for _, options := range page.DhcpOptions {
			if domain := domainOf(options); "host."+domain != usual {
				byOptions[awssdk.ToString(options.DhcpOptionsId)] = domain
			}
		}
		return page.NextToken, nil
	})
	if err != nil || len(byOptions) == 0 {
		return nil, err
	}
	byVPC := map[string]string{}
	err = eachPage(opDescribeVPCs, func(token *string) (*string, error) {
		page, err := call(ctx, c, opDescribeVPCs, c.clients.EC2.DescribeVpcs,
			&ec2.DescribeVpcsInput{MaxResults: awssdk.Int32(pageSize), NextToken: token})
		if err != nil {
			return nil, err
		}
		for _, vpc := range page.Vpcs {
			if domain, custom := byOptions[awssdk.ToString(vpc.DhcpOptionsId)]; custom {
				byVPC[awssdk.ToString(vpc.VpcId)] = domain
			}
		}
		return page.NextToken, nil
	})
	return byVPC, err
}

func domainOf(options types.DhcpOptions) string {
	for _, option := range options.DhcpConfigurations {
		if awssdk.ToString(option.Key) == "domain-name" && len(option.Values) > 0 {
			first, _, _ := strings.Cut(nodename.FirstWord(awssdk.ToString(option.Values[0].Value)), ",")
			return first
		}
	}
	return ""
}

// doWithout logs the failure of an optional read, and returns how long to wait
// before the next try.
func doWithout(ctx context.Context, err error, effect string) time.Duration {
	klog.FromContext(ctx).Info("Going on without an optional AWS call", "effect", effect, "err", err)
	if code, _ := apiError(err); errors.Is(err, providers.ErrDenied) || code == "UnsupportedOperation" {
		return time.Hour
	}
	return 30 * time.Second
}
