//go:build e2e

package rig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudhook-dev/cloudhook/internal/noderecord"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// NodeState is something that may be true of a Node.
type NodeState struct {
	Description string
	Holds       func(*v1.Node) bool
}

// States that scenarios wait for.
var (
	Ready = NodeState{"Ready", func(node *v1.Node) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
			return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
		})
	}}
	Uninitialised = Tainted(cloudproviderapi.TaintExternalCloudProvider)
	// Initialised means that a cloud controller manager has been there.
	Initialised = NodeState{"initialised", func(node *v1.Node) bool {
		return !Uninitialised.Holds(node) && node.Labels[v1.LabelTopologyRegion] != ""
	}}
	// Recorded means that cloudhook-ccm has noted the Node's instance on it.
	Recorded = NodeState{"recorded", func(node *v1.Node) bool { return node.Labels[noderecord.InstanceLabel] != "" }}
	ShutDown = Tainted(cloudproviderapi.TaintNodeShutdown)
)

// Not is the opposite of a state.
func Not(state NodeState) NodeState {
	return NodeState{"not " + state.Description, func(node *v1.Node) bool { return !state.Holds(node) }}
}

// Tainted holds for a Node that has a taint with this key.
func Tainted(key string) NodeState {
	return NodeState{"tainted " + key, func(node *v1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == key })
	}}
}

// HasProviderID holds for a Node with exactly this provider ID.
func HasProviderID(id string) NodeState {
	return NodeState{fmt.Sprintf("at provider ID %q", id), func(node *v1.Node) bool { return node.Spec.ProviderID == id }}
}

// RunsOn holds once the machine's present boot has reported the Node's status.
// It tells a Ready from before a reboot from one after it.
func RunsOn(m *Machine) NodeState {
	m.t.Helper()
	bootID := strings.TrimSpace(m.Run("cat", "/proc/sys/kernel/random/boot_id"))
	return NodeState{"run by " + m.Name, func(node *v1.Node) bool { return node.Status.NodeInfo.BootID == bootID }}
}

// Node returns a Node, or nil if there is none of that name.
func (c *Cluster) Node(name string) *v1.Node {
	c.t.Helper()
	node, err := c.Client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(c.t, err)
	return node
}

// WaitForNode waits until a Node exists and is in all the states at once.
func (c *Cluster) WaitForNode(name string, states ...NodeState) (node *v1.Node) {
	c.t.Helper()
	wanted := []string{"registered"}
	for _, state := range states {
		wanted = append(wanted, state.Description)
	}
	c.Eventually(fmt.Sprintf("Node %s is %s", name, strings.Join(wanted, ", ")), func() (err error) {
		if node, err = c.Client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		for _, state := range states {
			if !state.Holds(node) {
				return fmt.Errorf("it is not %s; its spec is %+v", state.Description, node.Spec)
			}
		}
		return nil
	})
	return node
}

// WaitForNodeGone waits until this very Node, and not just its name, is gone.
func (c *Cluster) WaitForNodeGone(node *v1.Node) {
	c.t.Helper()
	c.Eventually("Node "+node.Name+" is gone", func() error {
		if now := c.Node(node.Name); now != nil && now.UID == node.UID {
			return errors.New("it is still there")
		}
		return nil
	})
}

// AddNode creates the Node that the instance's kubelet would register, for
// scenarios that need no running machine. Its kubelet is silent from the start.
func (c *Cluster) AddNode(instance cloudsim.Machine) *v1.Node {
	c.t.Helper()
	node, err := c.Client.CoreV1().Nodes().Create(c.t.Context(), &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: instance.NodeName, Labels: map[string]string{v1.LabelHostname: instance.NodeName}},
		Spec: v1.NodeSpec{
			ProviderID: instance.ProviderID,
			Taints:     []v1.Taint{{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule}},
		},
		Status: v1.NodeStatus{
			NodeInfo: v1.NodeSystemInfo{SystemUUID: instance.SystemUUID},
			Conditions: []v1.NodeCondition{{
				Type: v1.NodeReady, Status: v1.ConditionUnknown, LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
		},
	}, metav1.CreateOptions{})
	must(c.t, err)
	return node
}
