//go:build e2e

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

// Nutanix, because its credentials are a Secret that needs a role of its own.
func TestChartsLeaderHandsOver(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, "nutanix")
	// This undoes the rig's opening of the metrics to everyone.
	ccm := cluster.StartCCM(rig.CCMOptions{Pods: 2, Args: []string{"--authorization-always-allow-paths=/healthz"}})
	hosts := ccm.Hosts()
	for _, host := range hosts {
		wantDescribes(t, cluster.WaitForNode(host.NodeName, rig.Ready, rig.Initialised, rig.Recorded), host)
		if user := strings.TrimSpace(host.Run("ps", "-o", "uid=", "-C", "cloudhook-ccm")); user != "65532" {
			t.Errorf("cloudhook-ccm runs as user %q", user)
		}
	}
	cluster.Kubectl("rollout", "status", "deployment/cloudhook-ccm", "--namespace="+rig.CCMNamespace)

	before := ccmContainers(t, cluster)
	ccm.SetConfig(`modes: {spread: "observe"}`)
	ccm.WaitForLog("Switched modes")
	if after := ccmContainers(t, cluster); !slices.Equal(before, after) {
		t.Errorf("a change of modes restarted containers: %v became %v", before, after)
	}

	first := leaderAmong(t, cluster, hosts)
	wantMetricsOnlyForReaders(t, cluster, hosts[first])
	leadersNode := cluster.Node(hosts[first].NodeName)
	hosts[first].Delete()
	// Only the other replica is left to do this.
	cluster.WaitForNodeGone(leadersNode)
	if leaderAmong(t, cluster, hosts) == first {
		t.Error("the lease still names the dead machine")
	}
	newcomer := cluster.AddNode(cluster.Cloud.Fleet().Launch(cloudsim.Spec{}))
	cluster.WaitForNode(newcomer.Name, rig.Initialised, rig.Recorded)
}

func ccmContainers(t *testing.T, cluster *rig.Cluster) (ids []string) {
	t.Helper()
	pods, err := cluster.Client.CoreV1().Pods(rig.CCMNamespace).List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, pod := range pods.Items {
		if pod.Status.Phase != v1.PodRunning {
			t.Fatalf("pod %s is %s", pod.Name, pod.Status.Phase)
		}
		ids = append(ids, pod.Status.ContainerStatuses[0].ContainerID)
	}
	return ids
}

// leaderAmong returns the index of the machine that holds the lease.
func leaderAmong(t *testing.T, cluster *rig.Cluster, hosts []*rig.Machine) int {
	t.Helper()
	holder := cluster.Kubectl("get", "lease", "cloudhook-ccm", "--namespace="+rig.CCMNamespace, "--output=jsonpath={.spec.holderIdentity}")
	leader := slices.IndexFunc(hosts, func(host *rig.Machine) bool { return strings.HasPrefix(holder, host.OSHostname+"_") })
	if leader < 0 {
		t.Fatalf("the lease is held by %q", holder)
	}
	return leader
}

func wantMetricsOnlyForReaders(t *testing.T, cluster *rig.Cluster, leader *rig.Machine) {
	t.Helper()
	cluster.Kubectl("create", "serviceaccount", "prometheus")
	cluster.Kubectl("create", "clusterrolebinding", "prometheus", "--clusterrole=system:monitoring", "--serviceaccount=default:prometheus")
	token := strings.TrimSpace(cluster.Kubectl("create", "token", "prometheus"))
	scrape := []string{"--silent", "--insecure", fmt.Sprintf("https://%s:10278/metrics", leader.IP)}

	if err := rig.HasLine(leader.Run("curl", scrape...), "Forbidden"); err != nil {
		t.Errorf("without a token: %v", err)
	}
	// The alert on a missing leader reads this series.
	cluster.Eventually("a reader gets the metrics", func() error {
		return rig.HasLine(leader.Run("curl", append(scrape, "--header", "Authorization: Bearer "+token)...), `leader_election_master_status{name="cloudhook-ccm"} 1`)
	})
}
