package azureapi_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/cloudhook-dev/cloudhook/internal/samples"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/azure/azureapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

const zeroID = "00000000-0000-0000-0000-000000000000"

type fixedToken string

func (f fixedToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(f), ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func clientOptions(handler http.Handler) *arm.ClientOptions {
	url := cloudsim.InMemory.URL + "/"
	return &arm.ClientOptions{ClientOptions: policy.ClientOptions{
		Transport: &http.Client{Transport: cloudsim.Transport(handler)},
		Cloud: cloud.Configuration{ActiveDirectoryAuthorityHost: url,
			Services: map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: url, Audience: url}}},
	}}
}

func sample(t *testing.T, name string) string { return string(samples.Read(t, "azure/"+name+".json")) }

// replaying answers reads by the last segment of their path, other reads with an
// empty list, and writes with the recorded 412.
func replaying(t *testing.T, replies map[string]string) *azureapi.Cloud {
	conflict := sample(t, "error-412-load-balancer")
	client := must(arm.NewClient("test", "v1.0.0", fixedToken("t"), clientOptions(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body, found := replies[strings.ToLower(path.Base(r.URL.Path))]; {
		case r.Method == http.MethodPut:
			answer(w, http.StatusPreconditionFailed, conflict)
		case found:
			answer(w, http.StatusOK, body)
		default:
			answer(w, http.StatusOK, `{"value":[]}`)
		}
	}))))
	return must(azureapi.NewFromClients(azureapi.Clients{Resources: client}, azureapi.Settings{SubscriptionID: zeroID, ResourceGroup: "rg"}))
}

func TestRecordedMachine(t *testing.T) {
	vm := strings.Replace(sample(t, "vm-get"), `"vmId"`, `"instanceView":`+sample(t, "vm-instanceview")+`,"vmId"`, 1)
	cloud := replaying(t, map[string]string{"testresource": vm, "nic1": sample(t, "nic-get"), "virtualmachines": sample(t, "vm-list")})
	id := "azure:///subscriptions/" + zeroID + "/resourceGroups/aks-cit-virtualmachine/providers/Microsoft.Compute/virtualMachines/testResource"
	got := must(cloud.Get(t.Context(), id))
	equal(t, "read", fmt.Sprint(got.ProviderID, got.Names.All(), got.State, got.Addresses, got.Zone, " ", got.Region, " ", got.Type, " ", got.Started.Year()),
		id+"[testresource sample-compute "+zeroID+"]running[{InternalIP 10.0.0.4} {Hostname testresource}]1 eastus2 Standard_D2s_v3 2001")
	listed := must(cloud.List(t.Context()))
	if len(listed) != 1 || listed[0].ProviderID != id || listed[0].State != providers.Other || listed[0].Zone != "0" {
		t.Errorf("listed %+v, want the machine with no power state", listed)
	}
}

func TestRecordedUniformInstance(t *testing.T) {
	set := "/subscriptions/" + zeroID + "/resourceGroups/aks-cit-virtualmachinescalesetvm/providers/Microsoft.Compute/virtualMachineScaleSets/testParentResource"
	listed := must(replaying(t, map[string]string{
		"virtualmachinescalesets": `{"value":[{"id":"` + set + `"}]}`, "virtualmachines": sample(t, "vmss-vm-list"),
	}).List(t.Context()))
	got := listed[0]
	equal(t, "instance", []string{got.ProviderID, got.ScaleSet, got.Names.Auto[0], got.Type},
		[]string{"azure://" + set + "/virtualMachines/0", "testParentResource", "vmss000000", "Standard_D2s_v3"})
}

func TestPublishedBalancerAndPools(t *testing.T) {
	const balancer = "/subscriptions/subid/resourceGroups/%s/providers/Microsoft.Network/loadBalancers/lb"
	cloud := replaying(t, map[string]string{"lb": sample(t, "load-balancer-outbound-rules"), "pip": `{"id":"pip"}`})
	facts := must(cloud.ReadPool(t.Context(), fmt.Sprintf(balancer, "rg1")+"/backendAddressPools/be-lb", 0)).Facts()
	if !facts.SuppliesSNAT || !facts.HasHealthProbe || facts.Capacity != 62 || len(facts.Members) != 0 {
		t.Errorf("facts = %+v", facts)
	}

	simulate(t, func(r *rig) {
		id := fmt.Sprintf(balancer, "testrg")
		read := func(name string) providers.Pool {
			body := sample(r.T, name)
			cloud := replaying(r.T, map[string]string{"lb": `{"id":"` + id + `","properties":{"backendAddressPools":[` + body + `]}}`, "backend": body})
			return must(cloud.ReadPool(r.Context(), id+"/backendAddressPools/backend", 0))
		}
		equal(r.T, "NIC-based members", read("backend-pool-nic-based").Facts().Members, []providers.Member{
			{Key: "/subscriptions/subid/resourcegroups/testrg/providers/microsoft.network/networkinterfaces/nic/ipconfigurations/default-ip-config"}})
		pool := read("backend-pool-ip-based")
		members := pool.Facts().Members
		equal(r.T, "IP-based members", members, []providers.Member{{Key: "10.0.0.4"}, {Key: "10.0.0.5"}})
		if failures := pool.Apply(r.Context(), providers.Change{Remove: members[:1]}); len(failures) != 1 || !errors.Is(failures[0].Err, providers.ErrConflict) {
			r.Errorf("failures = %v, want a conflict", failures)
		}
	})
}
