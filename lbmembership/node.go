package lbmembership

import (
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
)

// Node is all that membership may know about a Kubernetes Node. It has no
// readiness on purpose: a node may need its pool in order to become Ready.
type Node struct {
	Name string
	// ProviderID is empty until the Node has one.
	ProviderID string
	// InstanceID is the instance recorded on the Node, if any. It takes precedence over
	// ProviderID, which a new instance can reuse.
	InstanceID string
	// LikelyInstanceID is a member's instance that has the name or system UUID of a Node
	// with neither ID. That may be a namesake, so the Node can keep the member while the
	// instance is not listed, but never add or remove it.
	LikelyInstanceID string
	// Excluded is true if the Node has the label that excludes it from load balancers.
	Excluded bool
	// Draining is like Excluded, but only until the machine's maintenance is over.
	Draining bool
	// Leaving is true if the Node is cordoned or being deleted.
	Leaving bool
	// Exempt is true if the Node's member must never be removed, nor put back in an inbound pool.
	Exempt bool
	// Reporting is true if the kubelet on the Node's own instance still sends heartbeats,
	// Ready or not. The member then stays even if the cloud cannot find that instance.
	Reporting bool
	// ControlPlane is true if the Node has that role, and ExcludedAtSetup if it has the
	// exclude label as kubeadm writes it. Either Node may be an API server in a pool that
	// lacks IgnoreExcludeLabel.
	ControlPlane, ExcludedAtSetup bool
	// Created is the Node's creation time, if known.
	Created time.Time
}

// MatchNodes returns the Nodes by the ID of their instance, and those whose
// instance is not among the given ones. It makes no call.
func MatchNodes(cloud providers.Cloud, instances []*providers.Instance, nodes []Node) (matched map[string]Node, unmatched []Node) {
	return matchListed(cloud, instances, idsOf(instances), nodes)
}

// matchListed is MatchNodes for a caller that has the instances' IDs already.
func matchListed(cloud providers.Cloud, instances []*providers.Instance, listed map[string]bool, nodes []Node) (matched map[string]Node, unmatched []Node) {
	matched = make(map[string]Node, len(nodes))
	var byProviderID map[string]string
	for _, node := range nodes {
		id := node.InstanceID
		if id == "" {
			if byProviderID == nil {
				byProviderID = indexByProviderID(cloud, instances)
			}
			if key, err := cloud.ParseProviderID(node.ProviderID); err == nil {
				id = byProviderID[key]
			}
		}
		if !listed[id] {
			unmatched = append(unmatched, node)
			continue
		}
		// A renamed machine has two Nodes for a while. A flag on either one counts.
		if other, seen := matched[id]; seen {
			node.Name = min(node.Name, other.Name)
			node.Excluded = node.Excluded || other.Excluded
			node.Draining = node.Draining || other.Draining
			node.Leaving = node.Leaving || other.Leaving
			node.Exempt = node.Exempt || other.Exempt
			node.Reporting = node.Reporting || other.Reporting
			node.ControlPlane = node.ControlPlane || other.ControlPlane
		}
		matched[id] = node
	}
	return matched, unmatched
}

func idsOf(instances []*providers.Instance) map[string]bool {
	ids := make(map[string]bool, len(instances))
	for _, instance := range instances {
		ids[instance.ID] = true
	}
	return ids
}

func indexByProviderID(cloud providers.Cloud, instances []*providers.Instance) map[string]string {
	index := make(map[string]string, len(instances))
	for _, instance := range instances {
		add := func(providerID string) {
			key, err := cloud.ParseProviderID(providerID)
			if err == nil && (instance.State != providers.Deleted || index[key] == "") {
				index[key] = instance.ID
			}
		}
		add(instance.ProviderID)
		for _, alias := range instance.Aliases {
			add(alias)
		}
	}
	return index
}
