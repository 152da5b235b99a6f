//go:build e2e

package cluster

import (
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

// A reload can take GPUs away from running containers.
func TestSystemdIsReloadedOnlyWhenAUnitChanged(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, "aws")
	machine := cluster.Launch(cloudsim.Spec{})
	machine.Boot()
	machine.Join(rig.JoinOptions{Name: machine.NodeName})
	expect := func(reload bool, command ...string) {
		t.Helper()
		lastLoad := func() string { return machine.Run("systemctl", "show", "--property=UnitsLoadTimestampMonotonic") }
		before := lastLoad()
		machine.Run(command[0], command[1:]...)
		if got := lastLoad() != before; got != reload {
			t.Errorf("%s: reloaded is %t", strings.Join(command, " "), got)
		}
	}
	expect(false, "cloudhook", "install")
	expect(false, "systemctl", "restart", "kubelet")

	expect(true, "cloudhook", "uninstall")
	machine.Run("systemctl", "restart", "kubelet")
	wantKubeletArgs(t, machine, "--hostname-override="+machine.NodeName, "--provider-id="+machine.ProviderID)
	if wants := machine.UnitProperty("kubelet", "Wants"); strings.Contains(wants, "cloudhook") {
		t.Errorf("the kubelet still wants %s", wants)
	}

	expect(true, "cloudhook", "install")
	machine.Run("systemctl", "restart", "kubelet")
	cluster.WaitForNode(machine.NodeName, rig.Ready, rig.HasProviderID(machine.ProviderID))
}
