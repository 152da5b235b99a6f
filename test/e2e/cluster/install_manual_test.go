//go:build e2e

package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
	"github.com/cloudhook-dev/cloudhook/test/internal/manual"
)

// The Node's name is not its OS hostname, and in the end nothing but what
// cloudhook left behind tells the kubelet so.
func TestMigrationAndRollbackAsTheManualHasThem(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, "aws")
	controlPlane := cluster.AddControlPlaneMachine()
	old := cluster.LaunchWithoutHook(inVPCWithoutDomain)
	old.PrepareForHook()
	old.Boot()
	// These stand in for what a built-in provider would have chosen.
	old.Join(rig.JoinOptions{Name: longName, KubeletArgs: map[string]string{"provider-id": old.ProviderID}})
	nodes := map[*rig.Machine]rig.NodeState{
		old:          isSameAs(cluster.WaitForNode(longName, rig.Ready)),
		controlPlane: isSameAs(cluster.Node(controlPlane.NodeName)),
	}
	r := newReader(t, cluster)

	r.follow("docs/install.md", "Namespace and credentials")
	cluster.Kubectl("create", "secret", "generic", "beside", "--namespace="+rig.CCMNamespace, "--from-file="+filepath.Dir(cluster.CloudConfig.File))
	r.follow("docs/migrating.md", "Migrating", old)
	old.WriteFile(kubeadmFlagsFile, `KUBELET_KUBEADM_ARGS="--cloud-provider=external"`+"\n")
	old.Reboot()
	for machine, same := range nodes {
		cluster.WaitForNode(machine.NodeName, same, rig.Ready, rig.RunsOn(machine), rig.Recorded)
	}
	cluster.WaitForNode(controlPlane.NodeName, rig.Initialised)

	r.follow("docs/migrating.md", "Rolling back", old, controlPlane)
	for machine, same := range nodes {
		if _, err := os.Stat(machine.Path("/usr/bin/cloudhook")); err == nil {
			t.Errorf("%s still has cloudhook", machine.Name)
		}
		machine.Reboot()
		cluster.WaitForNode(machine.NodeName, same, rig.Ready, rig.RunsOn(machine))
	}
	if left := cluster.Kubectl("get", "nodes,clusterroles,clusterrolebindings,namespaces", "--output=yaml"); rig.HasLine(left, "cloudhook.dev") == nil || rig.HasLine(left, "name: cloudhook") == nil {
		t.Errorf("the rollback left something of cloudhook's:\n%s", left)
	}
	if names := strings.Fields(cluster.Kubectl("get", "nodes", "--output=name")); len(names) != len(nodes) {
		t.Errorf("the Nodes are %v", names)
	}
}

// reader is someone who follows the manual in a folder with a release, a cloud
// config and values of their own.
type reader struct {
	t       *testing.T
	cluster *rig.Cluster
	dir     string
}

func newReader(t *testing.T, cluster *rig.Cluster) reader {
	r := reader{t, cluster, t.TempDir()}
	// The manual's Secret holds only the cloud config; the files beside it get another.
	cloudDir := filepath.Dir(cluster.CloudConfig.File)
	values := cluster.ChartValues("")
	delete(values, "cloudConfig")
	values["replicas"] = 1
	values["extraVolumes"] = []rig.Values{{"name": "beside", "secret": rig.Values{"secretName": "beside"}}}
	values["extraVolumeMounts"] = []rig.Values{{"name": "beside", "mountPath": cloudDir}}
	text, err := yaml.Marshal(values)
	r.must(err)
	r.must(os.WriteFile(filepath.Join(r.dir, "values.yaml"), text, 0o644))
	r.must(os.Symlink(cluster.CloudConfig.File, filepath.Join(r.dir, "cloud.conf")))
	r.must(os.Symlink(rig.Released("cloudhook-chart.tgz"), filepath.Join(r.dir, "cloudhook-chart.tgz")))
	return r
}

// follow runs the commands under a heading, those for nodes on the given machines.
func (r reader) follow(path, heading string, machines ...*rig.Machine) {
	r.t.Helper()
	page, err := manual.Read(rig.Checkout(path))
	r.must(err)
	blocks := page.Under(heading, "sh")
	if len(blocks) == 0 {
		r.t.Fatalf("%s has no commands under %q", path, heading)
	}
	for _, block := range blocks {
		r.t.Logf("following %s:%d", path, block.Line)
		if !strings.HasPrefix(block.Text, "# On each node") {
			shell := r.cluster.Command("timeout", "10m", "bash", "-ec", block.Text)
			shell.Dir = r.dir
			if out, err := shell.CombinedOutput(); err != nil {
				r.t.Fatalf("%s:%d: %v\n%s", path, block.Line, err, out)
			}
			continue
		}
		for _, machine := range machines {
			machine.WriteFile("/var/tmp/cloudhook_amd64.deb", readReleased(r.t, builtDeb))
			machine.Run("sh", "-ec", "cd /var/tmp\n"+block.Text)
		}
	}
}

func (r reader) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func readReleased(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(rig.Released(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
