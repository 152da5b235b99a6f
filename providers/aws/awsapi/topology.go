package awsapi

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	mostTopologyIDs    = 100
	topologyLabelStart = "topology.k8s.aws/network-node-layer-"
)

// knownTopologyTypes are the families for which EC2 reports a network topology.
var knownTopologyTypes = regexp.MustCompile(`^((hpc|trn|p)[0-9]|g[0-9]+e\.)`)

// launch is one run of an instance, which may start again on another host.
type launch struct {
	id      string
	started int64
}

func launchOf(instance *providers.Instance) launch {
	return launch{instance.ID, instance.Started.Unix()}
}

// labelTopology adds network topology labels, reading them once for each launch.
func (c *Cloud) labelTopology(ctx context.Context, instances []*providers.Instance) {
	var placed, unread []*providers.Instance
	hasTopology := map[string]bool{}
	for _, instance := range instances {
		if _, known := hasTopology[instance.Type]; !known {
			hasTopology[instance.Type] = knownTopologyTypes.MatchString(instance.Type) || c.topologyTypes != nil && c.topologyTypes.MatchString(instance.Type)
		}
		if instance.State != providers.Running || !hasTopology[instance.Type] {
			continue
		}
		placed = append(placed, instance)
		if _, fresh := c.topologies.get(launchOf(instance)); !fresh {
			unread = append(unread, instance)
		}
	}
	for batch := range slices.Chunk(unread, mostTopologyIDs) {
		if err := c.readTopology(ctx, batch); err != nil {
			pause := doWithout(ctx, err, "new Nodes get no network topology labels")
			for _, instance := range unread {
				if nodes, fresh := c.topologies.get(launchOf(instance)); !fresh {
					c.topologies.put(launchOf(instance), nodes, pause)
				}
			}
			break
		}
	}
	for _, instance := range placed {
		nodes, _ := c.topologies.get(launchOf(instance))
		labels := map[string]string{}
		maps.Copy(labels, instance.Labels)
		for i, node := range nodes {
			labels[topologyLabelStart+strconv.Itoa(i+1)] = node
		}
		instance.Labels = labels
	}
}

func (c *Cloud) readTopology(ctx context.Context, batch []*providers.Instance) error {
	ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
	defer cancel()
	var ids []string
	for _, instance := range batch {
		ids = append(ids, instance.ID)
	}
	found := map[string][]string{}
	err := eachPage(opDescribeTopology, func(token *string) (*string, error) {
		page, err := call(ctx, c, opDescribeTopology, c.clients.EC2.DescribeInstanceTopology,
			&ec2.DescribeInstanceTopologyInput{InstanceIds: ids, NextToken: token})
		if err != nil {
			return nil, err
		}
		for _, topology := range page.Instances {
			found[awssdk.ToString(topology.InstanceId)] = topology.NetworkNodes
		}
		return page.NextToken, nil
	})
	if err != nil {
		return err
	}
	for _, instance := range batch {
		life := factLife
		if len(found[instance.ID]) == 0 {
			// It may yet appear: the younger the instance, the sooner we ask again.
			life = min(time.Since(instance.Started), factLife)
		}
		c.topologies.put(launchOf(instance), found[instance.ID], life)
	}
	return nil
}
