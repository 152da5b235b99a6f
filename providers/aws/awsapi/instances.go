package awsapi

import (
	"context"
	"fmt"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/cloudhook-dev/cloudhook/providers"
)

// EC2's limits for one call.
const (
	pageSize         = 1000
	mostFilterValues = 200
)

// List implements [providers.Cloud]. It covers the whole region, with the
// terminated instances that EC2 still shows.
func (c *Cloud) List(ctx context.Context) ([]*providers.Instance, error) {
	return c.describe(ctx, ec2.DescribeInstancesInput{MaxResults: awssdk.Int32(pageSize)})
}

// Get implements [providers.Cloud].
func (c *Cloud) Get(ctx context.Context, providerID string) (*providers.Instance, error) {
	id, err := c.ParseProviderID(providerID)
	if err != nil {
		return nil, err
	}
	instances, err := c.describe(ctx, ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	if code, _ := apiError(err); code == "InvalidInstanceID.NotFound" {
		return nil, &providers.Error{Operation: opDescribeInstances, Kind: providers.ErrNotFound, Err: fmt.Errorf("instance %s: %s", id, code)}
	}
	if err != nil {
		return nil, fmt.Errorf("read instance %s: %w", id, err)
	}
	for _, instance := range instances {
		if instance.ID == id {
			return instance, nil
		}
	}
	// EC2 documents this reply for an instance that lives in another account.
	return nil, fmt.Errorf("read instance %s: EC2 neither lists it nor says that it does not exist; check which account owns it", id)
}

// BatchSize implements [providers.BatchGetter].
func (c *Cloud) BatchSize() int { return mostFilterValues }

// GetMany implements [providers.BatchGetter]. It passes over provider IDs that
// are not ours, and asks with a filter, which one unknown ID does not fail.
func (c *Cloud) GetMany(ctx context.Context, providerIDs []string) ([]*providers.Instance, error) {
	var ids []string
	for _, providerID := range providerIDs {
		if id, err := c.ParseProviderID(providerID); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	var instances []*providers.Instance
	for batch := range slices.Chunk(slices.Compact(ids), mostFilterValues) {
		found, err := c.describe(ctx, ec2.DescribeInstancesInput{
			Filters:    []types.Filter{{Name: awssdk.String("instance-id"), Values: batch}},
			MaxResults: awssdk.Int32(pageSize),
		})
		if err != nil {
			return nil, err
		}
		instances = append(instances, found...)
	}
	return instances, nil
}

func (c *Cloud) describe(ctx context.Context, in ec2.DescribeInstancesInput) ([]*providers.Instance, error) {
	var instances []*providers.Instance
	seen, shared := map[string]bool{}, newSharing()
	err := eachPage(opDescribeInstances, func(token *string) (*string, error) {
		in.NextToken = token
		page, err := call(ctx, c, opDescribeInstances, c.clients.EC2.DescribeInstances, &in)
		if err != nil {
			return nil, err
		}
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				source := &reservation.Instances[i]
				id := awssdk.ToString(source.InstanceId)
				if id == "" || seen[id] {
					continue
				}
				seen[id] = true
				instance, err := c.instanceOf(ctx, awssdk.ToString(reservation.OwnerId), source, shared)
				if err != nil {
					return nil, err
				}
				if id == c.ownInstance {
					c.learnCluster(instance)
				}
				instances = append(instances, instance)
			}
		}
		return page.NextToken, nil
	})
	if err != nil {
		return nil, err
	}
	c.labelTopology(ctx, instances)
	return instances, nil
}
