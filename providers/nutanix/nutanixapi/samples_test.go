package nutanixapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cloudhook-dev/cloudhook/internal/samples"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/nutanixsim"
)

func sample(t *testing.T, name string) string { return string(samples.Read(t, "nutanix/"+name)) }

func summary(i *providers.Instance) []string {
	return []string{i.ProviderID, string(i.State), i.Started.Format("2006-01-02"), addressesOf(i), fmt.Sprint(i.Interfaces)}
}

func TestRecordedV4Lists(t *testing.T) {
	vms, hosts := sample(t, "v4-vms-list-last-page.json"), sample(t, "v4-hosts-list.json")
	simulate(t, `"enableCustomLabeling":true`, func(t *testing.T, r *rig) {
		r.SetVersion(nutanixsim.V40)
		r.answer("/v4.0/ahv/config/vms", http.StatusOK, vms)
		r.answer("/v4.0/config/hosts", http.StatusOK, hosts)
		got := r.list()[0]
		want := []string{
			"nutanix://24ad3a60-f286-47ff-b31f-d1ededddd793", "running", "2025-11-01", "10.0.0.209 datadog-agent-cloned",
			"[{58cbcdc7-6070-4361-a517-49f08aa4c290 8a56a484-1d6a-43f3-a4c7-22334801c155 10.0.0.209}]", "10-0-0-9-aws-us-east-1a",
		}
		if diff := cmp.Diff(want, append(summary(got), got.Labels["nutanix.com/prism-host-name"])); diff != "" || got.Aliases != nil {
			t.Errorf("a clone has aliases %v\n%s", got.Aliases, diff)
		}
	})
}

func TestRecordedV3VM(t *testing.T) {
	const id = "bdbbad7a-a401-4f9a-a789-2b8406905b56"
	body := sample(t, "v3-vm-get.json")
	simulate(t, "", func(t *testing.T, r *rig) {
		r.SetVersion(nutanixsim.V3)
		r.answer("/v3/vms/"+id, http.StatusOK, body)
		want := []string{
			"nutanix://" + id, "stopped", "2025-06-07", "10.23.129.96 test-vm",
			"[{22a6684a-c8be-49f8-b679-5fca3ac1d4ae b2e46975-2cde-4a49-9dda-815eb4fcd679 10.23.129.96}]",
		}
		if diff := cmp.Diff(want, summary(r.get("nutanix://"+id))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestRecordedV3Clusters(t *testing.T) {
	body := sample(t, "v3-clusters-list.json")
	simulate(t, "", func(t *testing.T, r *rig) {
		r.SetVersion(nutanixsim.V3)
		r.answer("/v3/clusters/list", http.StatusOK, body)
		r.answer("/v3/vms/list", http.StatusOK,
			`{"metadata":{"total_matches":1},"entities":[{"metadata":{"uuid":"a"},"status":{"cluster_reference":{"uuid":"0005b0f1-8f43-a0f2-02b7-3cecef193712"}}}]}`)
		if got := r.list()[0]; got.Region != "ncn-dev-pc" || got.Zone != "ganon" {
			t.Errorf("region %q, zone %q", got.Region, got.Zone)
		}
	})
}

func TestRecordedNotFound(t *testing.T) {
	const id = "00000000-dead-beef-0000-abcdef123456"
	for version, c := range map[nutanixsim.Version]struct{ path, body string }{
		nutanixsim.V42: {"/v4.2/ahv/config/vms/", sample(t, "v4-vm-not-found.json")},
		nutanixsim.V3:  {"/v3/vms/", sample(t, "v3-vm-not-found.json")},
	} {
		simulate(t, "", func(_ *testing.T, r *rig) {
			r.SetVersion(version)
			r.answer(c.path+id, http.StatusNotFound, c.body)
			r.expectGone("nutanix://" + id)
		})
	}
}
