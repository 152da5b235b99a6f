//go:build e2e

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

const (
	networkConfigFile = "/etc/cni/net.d/10-pods.conflist"
	pullUnit          = "pull-network-plugin.service"
	poolsConfigHeader = "apiVersion: cloudhook.dev/v1alpha1\nkind: Config\n"
	// deadlockPackets is several failed attempts to pull.
	deadlockPackets = 8
)

// egressRig is an Azure cluster whose machines' only way out is a public load
// balancer's pool. It has an internal load balancer too, and no Service.
type egressRig struct {
	*rig.Cluster
	gateway          *rig.Gateway
	public, internal string
	// machine must fetch its network plugin's config from beyond the gateway.
	machine *rig.Machine
}

// newEgressRig leaves the machine off. The pull comes before the given units.
func newEgressRig(t *testing.T, before ...string) *egressRig {
	r := &egressRig{Cluster: rig.NewCluster(t, "azure")}
	r.public = r.Cloud.CreatePool(cloudsim.PoolSpec{Name: "public", SNAT: true})
	r.internal = r.Cloud.CreatePool(cloudsim.PoolSpec{Name: "internal"})
	r.machine = r.Launch(cloudsim.Spec{Name: "master-3"})
	r.gateway = r.StartGateway(r.public, r.machine.ReadFile(networkConfigFile))
	if err := os.Remove(r.machine.Path(networkConfigFile)); err != nil {
		t.Fatal(err)
	}
	r.machine.WriteFile("/etc/systemd/system/"+pullUnit, fmt.Sprintf(`[Unit]
Before=%s
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -c 'until curl --fail --silent --max-time 1 --output /var/tmp/plugin %s; do sleep 0.5; done; cp /var/tmp/plugin %s'
`, strings.Join(before, " "), rig.RegistryURL, networkConfigFile))
	r.machine.WriteFile("/etc/systemd/system/kubelet.service.d/pull.conf", "[Unit]\nWants="+pullUnit+"\n")
	return r
}

func (r *egressRig) config(mode string) string {
	return fmt.Sprintf("modes: {pools: %q}\npools: [{id: %q, role: outbound}, {id: %q, role: inbound, ignoreExcludeLabel: true}]\n", mode, r.public, r.internal)
}

func (r *egressRig) waitForFailedPulls() {
	since := r.gateway.Dropped()
	r.Eventually("the gateway has dropped several pulls", func() error {
		if dropped := r.gateway.Dropped() - since; dropped < deadlockPackets {
			return fmt.Errorf("it has dropped %d packets", dropped)
		}
		return nil
	})
}

func (r *egressRig) waitForMember(pool string) {
	r.Eventually("the machine is in "+filepath.Base(pool), func() error {
		if members := r.Cloud.PoolMembers(pool); !slices.Contains(members, r.machine.ID) {
			return fmt.Errorf("the members are %q", members)
		}
		return nil
	})
}

// A replacement control-plane node needs outbound traffic to become Ready.
func TestNotReadyNodeGetsItsWayOut(t *testing.T) {
	t.Parallel()
	r := newEgressRig(t)
	machine := r.machine
	ccm := r.StartCCM(rig.CCMOptions{Config: r.config("off"), Pods: 1})
	machine.Boot()
	machine.Join(rig.JoinOptions{Name: machine.NodeName})
	r.WaitForNode(machine.NodeName, rig.Initialised)
	r.Kubectl("label", "node", machine.NodeName, v1.LabelNodeExcludeBalancers+"=")

	// The control: everything runs but the pools controller.
	r.waitForFailedPulls()
	if rig.Ready.Holds(r.Node(machine.NodeName)) {
		t.Fatal("the node became Ready outside the pool")
	}
	wantDiagnosis(t, r.Cluster, diagnosis{"OutboundMemberMissing", "Node/" + machine.NodeName, r.public, "{role: outbound, id: " + r.public + "}"})

	ccm.SetConfig(r.config("on"))
	r.WaitForNode(machine.NodeName, rig.Ready)
	r.waitForMember(r.internal)
	r.Eventually("an Event says so", func() error {
		return rig.HasLine(r.Kubectl("get", "events"), "PoolMemberAdded", "node/"+machine.NodeName, r.public)
	})

	// Drift is repaired for a machine whose Node has been deleted.
	r.Kubectl("delete", "node", machine.NodeName)
	r.Cloud.SetPoolMember(r.public, machine.ID, false)
	r.waitForMember(r.public)
	r.Eventually("the machine reaches the registry", func() error {
		_, err := machine.Try("curl", "--fail", "--silent", "--max-time", "1", rig.RegistryURL)
		return err
	})
}

// The kubelet cannot even start without outbound traffic, so there is no Node.
func TestMachineGetsItsWayOutBeforeItRegisters(t *testing.T) {
	t.Parallel()
	for name, fill := range map[string]func(*testing.T, *egressRig, *rig.CCM){
		"from the controller":   func(_ *testing.T, r *egressRig, ccm *rig.CCM) { ccm.SetConfig(r.config("on")) },
		"from one command":      fillPoolsOnce,
		"from the systemd unit": startPoolsUnit,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newEgressRig(t, "kubelet.service")
			ccm := r.StartCCM(rig.CCMOptions{Config: r.config("observe")})
			r.machine.Boot()

			// The control: the controller knows what to do, and may not.
			ccm.WaitForLog("would add", r.machine.ID)
			r.waitForFailedPulls()
			if pull, kubelet := r.machine.UnitProperty(pullUnit, "ActiveState"), r.machine.UnitProperty("kubelet", "ActiveState"); pull != "activating" || kubelet != "inactive" {
				t.Fatalf("outside the pool the pull is %s and the kubelet %s", pull, kubelet)
			}

			fill(t, r, ccm)
			r.machine.Join(rig.JoinOptions{Name: r.machine.NodeName})
			r.WaitForNode(r.machine.NodeName, rig.Ready, rig.Initialised)
		})
	}
}

func fillPoolsOnce(t *testing.T, r *egressRig, _ *rig.CCM) {
	config := filepath.Join(t.TempDir(), "cloudhook.yaml")
	if err := os.WriteFile(config, []byte(poolsConfigHeader+r.config("on")), 0o600); err != nil {
		t.Fatal(err)
	}
	// Unlike the cluster's Command, this has no kubeconfig.
	cmd := r.Network.Command(rig.Program("cloudhook-ccm"), "pools", "--once",
		"--cloud-provider=azure", "--cloud-config="+r.CloudConfig.File, "--cloudhook-config="+config)
	cmd.Env = append(cmd.Env, r.CloudConfig.Env...)
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "1 of 1 members present") {
		t.Fatalf("cloudhook-ccm pools: %v\n%s", err, out)
	}
	if members := r.Cloud.PoolMembers(r.internal); len(members) > 0 {
		t.Errorf("without Node data the inbound pool got %q", members)
	}
}

// startPoolsUnit sets the unit up as the manual says, on the stuck machine itself.
func startPoolsUnit(t *testing.T, r *egressRig, _ *rig.CCM) {
	const unit, authority = "cloudhook-pools.service", "/etc/cloudhook/ca.pem"
	install := func(from, to, mode string) {
		if out, err := exec.Command("install", "-D", "-m", mode, from, r.machine.Path(to)).CombinedOutput(); err != nil {
			t.Fatalf("install %s: %v\n%s", to, err, out)
		}
	}
	install(rig.Program("cloudhook-ccm"), "/usr/bin/cloudhook-ccm", "755")
	install(rig.Checkout("deploy/systemd/"+unit), "/etc/systemd/system/"+unit, "644")
	install(r.CloudConfig.File, "/etc/cloudhook/cloud-config", "600")
	for _, variable := range r.CloudConfig.Env {
		if file, found := strings.CutPrefix(variable, "SSL_CERT_FILE="); found {
			install(file, authority, "644")
		}
	}
	r.machine.WriteFile("/etc/cloudhook/config.yaml", poolsConfigHeader+r.config("on"))
	r.machine.WriteFile("/etc/cloudhook/pools.env", "CLOUD_PROVIDER=azure\nSSL_CERT_FILE="+authority+"\n")
	r.machine.Run("systemctl", "enable", "--now", unit)
	r.machine.WaitForLog(unit, "added", r.machine.ID)
}
