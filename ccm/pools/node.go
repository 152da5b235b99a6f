package pools

import (
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/internal/noderecord"
	"github.com/cloudhook-dev/cloudhook/lbmembership"
)

// toBeDeletedTaint is how the cluster autoscaler cordons a Node.
const toBeDeletedTaint = "ToBeDeletedByClusterAutoscaler"

// NodeOf returns what the planner may know about a Node.
func NodeOf(node *v1.Node) lbmembership.Node {
	return lbmembership.Node{
		Name:       node.Name,
		ProviderID: node.Spec.ProviderID,
		InstanceID: node.Labels[noderecord.InstanceLabel],
		Excluded:   isExcluded(node),
		Leaving:    node.Spec.Unschedulable || node.DeletionTimestamp != nil || slices.ContainsFunc(node.Spec.Taints, isToBeDeleted),
		Exempt:     controller.IsExempt(node),
	}
}

func nodesOf(nodes []*v1.Node) []lbmembership.Node {
	converted := make([]lbmembership.Node, len(nodes))
	for i, node := range nodes {
		converted[i] = NodeOf(node)
	}
	return converted
}

// isExcluded reads the label as the service controller does: any value but a
// false one counts, kubeadm's empty one too.
func isExcluded(node *v1.Node) bool {
	value, labelled := node.Labels[v1.LabelNodeExcludeBalancers]
	excluded, err := strconv.ParseBool(value)
	return labelled && (excluded || err != nil)
}

func isToBeDeleted(taint v1.Taint) bool { return taint.Key == toBeDeletedTaint }
