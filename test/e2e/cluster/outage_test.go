//go:build e2e

package cluster

import (
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/openstacksim"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

const (
	// withoutSuccession leaves deleting Nodes to upstream's lifecycle controller.
	withoutSuccession  = `modes: {succession: "off"}`
	twoSuccessionScans = 4 * time.Second
)

// Every Node here is silent, so only what the cloud says keeps it alive. Both
// ways of deleting Nodes run side by side, and neither may touch a live one.
func TestNoNodeIsDeletedWhileTheCloudCannotBeSeen(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, cloud string) {
		cluster := rig.NewCluster(t, cloud)
		succession := cluster.StartCCM(rig.CCMOptions{})
		upstream := cluster.StartCCM(rig.CCMOptions{Config: withoutSuccession})
		instance, node := addSilentNode(cluster)

		inject := func(fault cloudsim.Fault) func(bool) {
			return func(on bool) {
				cluster.Cloud.Wire().Inject(nil)
				if on {
					cluster.Cloud.Wire().Inject(cloudsim.Always(fault))
				}
			}
		}
		for _, outage := range []struct {
			name string
			set  func(on bool)
		}{
			{"5xx", inject(cloudsim.ServerError)},
			{"throttling", inject(cloudsim.Throttled)},
			{"a proxy's bare 404", inject(cloudsim.Bare404)},
			{"another project's credentials", cluster.Cloud.MisdirectCredentials},
		} {
			t.Logf("outage: %s", outage.name)
			doomed, doomedNode := addSilentNode(cluster)
			looks := watchRefusals(succession, upstream)
			outage.set(true)
			looks.waitFor(cluster, node)
			looks.waitFor(cluster, doomedNode)
			cluster.Cloud.Fleet().Delete(doomed.ID)
			// Succession says nothing when it keeps a Node, so there is no line to wait for.
			time.Sleep(twoSuccessionScans)
			wantUntouched(t, cluster, node, doomedNode)

			// Nothing but the outage had held the controllers back.
			outage.set(false)
			cluster.WaitForNodeGone(doomedNode)
			wantUntouched(t, cluster, node)
		}

		succession.Stop()
		cluster.Cloud.Fleet().Delete(instance.ID)
		cluster.WaitForNodeGone(node)
	})
}

func TestNodeOfAJustLaunchedInstanceIsKept(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, cloud string) {
		cluster := rig.NewCluster(t, cloud)
		ccms := []*rig.CCM{cluster.StartCCM(rig.CCMOptions{}), cluster.StartCCM(rig.CCMOptions{Config: withoutSuccession})}
		// These credentials do see the cluster, so only the Node's youth speaks for it.
		addSilentNode(cluster)
		doomed, doomedNode := addSilentNode(cluster)

		cluster.Cloud.Fleet().SetLag(time.Hour)
		node := cluster.AddNode(cluster.Cloud.Fleet().Launch(cloudsim.Spec{}))
		for _, ccm := range ccms {
			ccm.WaitForLog(node.Name, "may lag behind")
		}
		cluster.Cloud.Fleet().Delete(doomed.ID)
		cluster.WaitForNodeGone(doomedNode)
		wantUntouched(t, cluster, node)

		cluster.Cloud.Fleet().SetLag(0)
		cluster.WaitForNode(node.Name, rig.Initialised, isSameAs(node))
	})
}

// Nova leaves a down cell's servers out of its lists without a word.
func TestNodeInADownCellIsKept(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, "openstack")
	ccms := []*rig.CCM{cluster.StartCCM(rig.CCMOptions{}), cluster.StartCCM(rig.CCMOptions{Config: withoutSuccession})}
	hidden, node := addSilentNode(cluster)
	doomed, doomedNode := addSilentNode(cluster)

	looks := watchRefusals(ccms...)
	cluster.Cloud.(*openstacksim.Simulator).SetDownCell(hidden.ID)
	looks.waitFor(cluster, node)
	cluster.Cloud.Fleet().Delete(doomed.ID)
	cluster.WaitForNodeGone(doomedNode)
	wantUntouched(t, cluster, node)
}

// addSilentNode adds a long-running instance whose kubelet has stopped
// reporting, and waits until a CCM has seen it.
func addSilentNode(cluster *rig.Cluster) (cloudsim.Machine, *v1.Node) {
	fleet := cluster.Cloud.Fleet()
	instance := fleet.Launch(cloudsim.Spec{})
	fleet.Update(instance.ID, func(m *cloudsim.Machine) { m.Created = m.Created.AddDate(0, 0, -1) })
	cluster.AddNode(instance)
	return instance, cluster.WaitForNode(instance.NodeName, rig.Initialised, rig.Recorded)
}

// refusals holds how much each CCM had logged when the watch began.
type refusals map[*rig.CCM]int

func watchRefusals(ccms ...*rig.CCM) refusals {
	r := refusals{}
	for _, ccm := range ccms {
		r[ccm] = len(ccm.Log())
	}
	return r
}

// waitFor waits until every CCM has asked about the Node's instance, could not
// see it, and has said that it keeps the Node, or until the Node is gone.
func (r refusals) waitFor(cluster *rig.Cluster, node *v1.Node) {
	cluster.Eventually("the controllers have failed to see the instance of "+node.Name, func() error {
		for ccm, from := range r {
			log := ccm.Log()[from:]
			unknown := rig.HasLine(log, "error checking if node "+node.Name+" exists")
			elsewhere := rig.HasLine(log, "Leaving a Node alone", fmt.Sprintf("node=%q", node.Name))
			if unknown != nil && elsewhere != nil && cluster.Node(node.Name) != nil {
				return errors.Join(ccm.Alive(), unknown)
			}
		}
		return nil
	})
}

// wantUntouched checks that the Nodes are neither deleted nor on their way out.
func wantUntouched(t *testing.T, cluster *rig.Cluster, nodes ...*v1.Node) {
	t.Helper()
	for _, before := range nodes {
		node := cluster.Node(before.Name)
		if node == nil || node.UID != before.UID {
			t.Fatalf("Node %s was deleted", before.Name)
		}
		if node.Spec.Unschedulable || rig.ShutDown.Holds(node) || rig.Tainted(v1.TaintNodeOutOfService).Holds(node) {
			t.Fatalf("Node %s is treated as stopped or gone: %+v", node.Name, node.Spec)
		}
	}
}
