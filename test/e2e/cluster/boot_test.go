//go:build e2e

package cluster

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/guest"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

const (
	pinFile          = "/var/lib/cloudhook/pin.json"
	adminFlagsFile   = "/etc/default/kubelet"
	kubeadmFlagsFile = "/var/lib/kubelet/kubeadm-flags.env"
)

// The cloud's name for the machine is not its OS hostname here, and plain
// `kubeadm join` is told nothing: only the hook can have got it right.
func TestNodeRegistersWithItsCloudIdentity(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, cloud string) {
		cluster := rig.SharedCluster(t, cloud)
		machine := cluster.Launch(cloudsim.Spec{Name: "Worker-On-" + cloud})
		if cloud != "nutanix" { // Without a config drive, the OS hostname is all that it has.
			machine.OSHostname = "from-the-image"
		}
		machine.ConfigureHook("CLOUDHOOK_SET_HOSTNAME=true")
		machine.Boot()
		machine.Join(rig.JoinOptions{})

		cluster.WaitForNode(machine.NodeName, rig.Ready, rig.HasProviderID(machine.ProviderID), rig.Uninitialised)
		cluster.RunPod("on-"+cloud, machine.NodeName)
	})
}

// kubeadm asks for a certificate under the name that it chose, so once it has
// chosen, the hook has to follow.
func TestKubeadmsChoiceOfNameStands(t *testing.T) {
	t.Parallel()
	for name, registered := range map[string]string{"with a name of its own": "named-by-kubeadm", "without one": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.SharedCluster(t, "aws")
			machine := cluster.Launch(cloudsim.Spec{})
			machine.Boot()
			if got := machine.Identity().NodeName; got != machine.NodeName {
				t.Fatalf("before the join the name is %q, want %q", got, machine.NodeName)
			}
			machine.Join(rig.JoinOptions{Name: registered})

			if registered == "" {
				registered = machine.OSHostname
			}
			cluster.WaitForNode(registered, rig.Ready, rig.HasProviderID(machine.ProviderID))
			machine.Reboot()
			cluster.WaitForNode(registered, rig.Ready, rig.RunsOn(machine))
			if cluster.Node(machine.NodeName) != nil {
				t.Errorf("the machine also registered as %s", machine.NodeName)
			}
		})
	}
}

func TestAdministratorsKubeletFlagsSurvive(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, "azure")
	machine := cluster.Launch(cloudsim.Spec{})
	machine.WriteFile(adminFlagsFile, "KUBELET_EXTRA_ARGS=--max-pods=42 --node-labels=team=blue\n")
	machine.Boot()
	machine.Join(rig.JoinOptions{Name: machine.NodeName, KubeletArgs: map[string]string{"system-reserved": "cpu=7m"}})
	node := cluster.WaitForNode(machine.NodeName, rig.Ready, rig.HasProviderID(machine.ProviderID), holdsPods(42))
	if got := node.Labels["team"]; got != "blue" {
		t.Errorf("the label team is %q, want blue", got)
	}

	machine.WriteFile(adminFlagsFile, "KUBELET_EXTRA_ARGS=--max-pods=43\n")
	machine.Run("systemctl", "restart", "kubelet")
	cluster.WaitForNode(machine.NodeName, rig.Ready, holdsPods(43))
	args := wantKubeletArgs(t, machine, "--system-reserved=cpu=7m", "--provider-id="+machine.ProviderID, "--cloud-provider=external")
	if slices.Contains(args, "--node-labels=team=blue") {
		t.Errorf("the kubelet still has a flag that was removed: %q", args)
	}
}

func TestKubeletWaitsForLateMetadata(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, "aws")
	machine := cluster.Launch(cloudsim.Spec{})
	machine.Metadata.Set(guest.Down)
	machine.ConfigureHook("CLOUDHOOK_TIMEOUT=5s", "CLOUDHOOK_SET_HOSTNAME=true")
	machine.Boot()

	cluster.Eventually("systemctl status shows the wait", func() error {
		// It exits with 3 for a unit that is not active.
		status, _ := machine.Try("systemctl", "status", "--lines=0", rig.BootUnit)
		return rig.HasLine(strings.ToLower(status), "status:", "waiting", "503")
	})
	machine.WaitForLog(rig.BootUnit, "Failed with result 'exit-code'")
	machine.WaitForLog(rig.BootUnit, "metadata", "503")
	machine.WaitForLog("kubelet", "Scheduled restart job")
	if started := machine.UnitProperty("kubelet", "ExecMainStartTimestampMonotonic"); started != "0" {
		t.Fatalf("the kubelet started without an identity:\n%s", machine.Journal("kubelet"))
	}

	machine.Metadata.Set(guest.Up)
	cluster.Eventually("the kubelet has started unaided", func() error {
		return rig.HasLine(machine.Journal("kubelet"), "Started kubelet.service")
	})
	machine.Join(rig.JoinOptions{})
	cluster.WaitForNode(machine.NodeName, rig.Ready, rig.HasProviderID(machine.ProviderID))
}

// Here no `kubeadm join` comes afterwards to give the kubelet a push.
func TestJoinedNodeComesBackWhenMetadataDoes(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, "openstack")
	machine := cluster.LaunchWithoutHook(cloudsim.Spec{})
	machine.Boot()
	machine.Join(rig.JoinOptions{})
	cluster.WaitForNode(machine.NodeName, rig.Ready)

	machine.InstallHook()
	machine.ConfigureHook("CLOUDHOOK_TIMEOUT=2s")
	machine.Metadata.Set(guest.Down)
	machine.Reboot()
	machine.WaitForLog(rig.BootUnit, "Failed with result 'exit-code'")
	if args := machine.KubeletArgs(); args != nil {
		t.Fatalf("the kubelet runs without an identity: %q", args)
	}

	machine.Metadata.Set(guest.Up)
	cluster.WaitForNode(machine.NodeName, rig.Ready, rig.RunsOn(machine))
	wantKubeletArgs(t, machine, "--provider-id="+machine.ProviderID)
}

func TestPinnedMachineNeedsNoMetadata(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, "aws")
	machine := cluster.AddMachine(cloudsim.Spec{})
	identity := []string{"--hostname-override=" + machine.NodeName, "--provider-id=" + machine.ProviderID}
	machine.Metadata.Set(guest.Down)

	before := machine.UnitProperty("kubelet", "MainPID")
	machine.Run("systemctl", "restart", "kubelet")
	if after := machine.UnitProperty("kubelet", "MainPID"); after == before {
		t.Fatalf("the kubelet is still process %s", before)
	}
	wantKubeletArgs(t, machine, identity...)
	cluster.RunPod("without-metadata", machine.NodeName)

	machine.Metadata.Set(guest.Silent)
	machine.Reboot()
	cluster.WaitForNode(machine.NodeName, rig.Ready, rig.RunsOn(machine))
	wantKubeletArgs(t, machine, identity...)
}

func TestClonedDisk(t *testing.T) {
	t.Parallel()
	t.Run("without the hook it takes over the original's Node", func(t *testing.T) {
		t.Parallel()
		cluster := rig.SharedCluster(t, "aws")
		original := cluster.LaunchWithoutHook(cloudsim.Spec{})
		original.Boot()
		original.Join(rig.JoinOptions{Name: original.NodeName})
		cluster.WaitForNode(original.NodeName, rig.Ready)

		clone := original.Clone(cloudsim.Spec{})
		clone.Boot()
		cluster.WaitForNode(original.NodeName, rig.RunsOn(clone))
	})

	t.Run("with the hook it stops, and joins as itself", func(t *testing.T) {
		t.Parallel()
		cluster := rig.SharedCluster(t, "aws")
		original := cluster.AddMachine(cloudsim.Spec{})
		clone := original.Clone(cloudsim.Spec{})
		clone.Boot()

		// kubeadm has deleted the bootstrap token, so the clone has no way in.
		clone.WaitForLog(rig.BootUnit, "kubeadm reset", "cloudhook reset", "cloudhook adopt")
		clone.WaitForLog("kubelet", "Failed to start kubelet.service")
		if clone.ReadFile(pinFile) != original.ReadFile(pinFile) {
			t.Error("the hook changed the pin although it could not go on")
		}
		if _, err := os.Stat(clone.Path("/etc/kubernetes/kubelet.conf")); err != nil {
			t.Errorf("the hook removed credentials although it could not go on: %v", err)
		}

		clone.Run("kubeadm", "reset", "--force")
		clone.Run("cloudhook", "reset")
		clone.Join(rig.JoinOptions{Name: clone.Identity().NodeName})
		cluster.WaitForNode(clone.NodeName, rig.Ready, rig.HasProviderID(clone.ProviderID), rig.RunsOn(clone))
		cluster.WaitForNode(original.NodeName, rig.Ready, rig.HasProviderID(original.ProviderID), rig.RunsOn(original))
	})

	t.Run("with a bootstrap token it registers as itself unaided", func(t *testing.T) {
		t.Parallel()
		cluster := rig.SharedCluster(t, "openstack")
		original := cluster.AddMachine(cloudsim.Spec{})
		clone := original.Clone(cloudsim.Spec{})
		clone.WriteFile("/etc/kubernetes/bootstrap-kubelet.conf", cluster.BootstrapKubeconfig())
		clone.Boot()

		cluster.WaitForNode(clone.NodeName, rig.Ready, rig.HasProviderID(clone.ProviderID), rig.RunsOn(clone))
		clone.Reboot()
		cluster.WaitForNode(clone.NodeName, rig.Ready, rig.RunsOn(clone))
		cluster.WaitForNode(original.NodeName, rig.Ready, rig.RunsOn(original))
	})

	t.Run("a restored one keeps its name once adopted", func(t *testing.T) {
		t.Parallel()
		cluster := rig.SharedCluster(t, "azure")
		original := cluster.AddMachine(cloudsim.Spec{})
		original.Delete()
		restored := original.Clone(cloudsim.Spec{})
		restored.Boot()
		restored.WaitForLog(rig.BootUnit, "cloudhook adopt")

		restored.Run("cloudhook", "adopt")
		cluster.WaitForNode(original.NodeName, rig.Ready, rig.RunsOn(restored))
		wantKubeletArgs(t, restored, "--provider-id="+restored.ProviderID)
	})
}

func holdsPods(count int64) rig.NodeState {
	return rig.NodeState{
		Description: fmt.Sprintf("able to hold %d pods", count),
		Holds:       func(node *v1.Node) bool { return node.Status.Capacity.Pods().Value() == count },
	}
}

// wantKubeletArgs waits until a kubelet runs, and checks that it has the arguments.
func wantKubeletArgs(t *testing.T, machine *rig.Machine, want ...string) (args []string) {
	t.Helper()
	rig.Eventually(t, "the kubelet runs", func() error {
		if args = machine.KubeletArgs(); args == nil {
			return errors.New("it does not")
		}
		return nil
	})
	for _, arg := range want {
		if !slices.Contains(args, arg) {
			t.Errorf("the kubelet lacks %s; it has %q", arg, args)
		}
	}
	return args
}
