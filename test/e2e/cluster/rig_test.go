//go:build e2e

package cluster

import (
	"os"
	"testing"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

// The other scenarios mean something only if the rig's machines behave like real ones.
func TestRigMachinesBehaveLikeRealOnes(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, "nutanix")
	machine := cluster.LaunchWithoutHook(cloudsim.Spec{})
	machine.Boot()
	machine.Join(rig.JoinOptions{})
	node := cluster.WaitForNode(machine.OSHostname, rig.Ready)
	if got := node.Status.NodeInfo.SystemUUID; got != machine.SystemUUID {
		t.Errorf("the kubelet reports system UUID %q, want the firmware's %q", got, machine.SystemUUID)
	}
	cluster.RunPod("on-plain-kubelet", node.Name)

	machine.Freeze()
	cluster.WaitForNode(node.Name, rig.Not(rig.Ready))
	machine.Thaw()
	cluster.WaitForNode(node.Name, rig.Ready)

	machine.Freeze()
	machine.Reboot()
	if rig.RunsOn(machine).Holds(node) {
		t.Error("the boot ID survived a reboot")
	}
	cluster.WaitForNode(node.Name, rig.Ready, rig.RunsOn(machine))

	machine.Wipe()
	if _, err := os.Stat(machine.Path("/var/lib/kubelet/pki")); !os.IsNotExist(err) {
		t.Errorf("the kubelet's certificates survived a wipe: %v", err)
	}
}
