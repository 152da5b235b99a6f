//go:build e2e

package cluster

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudhook-dev/cloudhook/internal/noderecord"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

func TestNodeFollowsItsInstanceFromBootToDeletion(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, cloud string) {
		cluster := rig.NewCluster(t, cloud)
		cluster.StartCCM(rig.CCMOptions{})

		machine := cluster.AddMachine(cloudsim.Spec{Zone: 1})
		node := cluster.WaitForNode(machine.NodeName, rig.Ready, rig.Initialised, rig.Recorded, hasAddressOf(machine))
		wantDescribes(t, node, machine)

		machine.Stop()
		cluster.WaitForNode(node.Name, rig.ShutDown)
		machine.Start()
		cluster.WaitForNode(node.Name, rig.Ready, rig.Not(rig.ShutDown), isSameAs(node))

		machine.Delete()
		cluster.WaitForNodeGone(node)
	})
}

func wantDescribes(t *testing.T, node *v1.Node, machine *rig.Machine) {
	t.Helper()
	if node.Spec.ProviderID != machine.ProviderID {
		t.Errorf("the provider ID is %q, want %q", node.Spec.ProviderID, machine.ProviderID)
	}
	for label, want := range map[string]string{
		v1.LabelTopologyRegion:   machine.Region,
		v1.LabelTopologyZone:     machine.ZoneName,
		noderecord.InstanceLabel: machine.ID,
	} {
		if got := node.Labels[label]; got != want {
			t.Errorf("label %s is %q, want %q", label, got, want)
		}
	}
	if node.Labels[v1.LabelInstanceTypeStable] == "" {
		t.Errorf("the Node has no instance type: %v", node.Labels)
	}
}

func hasAddressOf(machine *rig.Machine) rig.NodeState {
	address := v1.NodeAddress{Type: v1.NodeInternalIP, Address: machine.IP.String()}
	return rig.NodeState{
		Description: "at " + address.Address,
		Holds:       func(node *v1.Node) bool { return slices.Contains(node.Status.Addresses, address) },
	}
}

func isSameAs(earlier *v1.Node) rig.NodeState {
	return rig.NodeState{
		Description: "the same object as before",
		Holds:       func(node *v1.Node) bool { return node.UID == earlier.UID },
	}
}
