package nutanixapi_test

import (
	"context"
	"fmt"
	"log"
	"net/url"

	"github.com/nutanix-cloud-native/prism-go-client/environment/types"

	"github.com/cloudhook-dev/cloudhook/providers/nutanix/nutanixapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/nutanixsim"
)

// environment stands in for one of prism-go-client's providers.
type environment struct{ types.Environment }

func (environment) GetManagementEndpoint(types.Topology) (*types.ManagementEndpoint, error) {
	return &types.ManagementEndpoint{
		Address:        &url.URL{Scheme: "https", Host: "127.0.0.1:1"},
		ApiCredentials: types.ApiCredentials{Username: nutanixsim.User, Password: nutanixsim.Password},
	}, nil
}

// A VM is still found under its provider ID after it has failed over.
func ExampleNewFromClients() {
	prism := nutanixsim.New()
	machine := prism.Fleet().Launch(cloudsim.Spec{Name: "worker-a"})
	prism.Failover(machine.ID, nutanixsim.Recovery{})

	cloud, err := nutanixapi.NewFromClients(nutanixapi.Clients{Environment: environment{}, Transport: cloudsim.Transport(prism)}, nutanixapi.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	instance, err := cloud.Get(context.Background(), machine.ProviderID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(instance.Names.InstanceName, instance.State, instance.Zone, instance.Addresses)
	// Output: worker-a running element-1 [{InternalIP 10.0.0.5} {Hostname worker-a}]
}
