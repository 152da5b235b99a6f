package openstackapi_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"github.com/cloudhook-dev/cloudhook/providers/openstack/openstackapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/openstacksim"
)

// A fork hands over the gophercloud clients that it has already.
func ExampleNewFromClients() {
	simulator := openstacksim.New()
	simulator.Fleet().Launch(cloudsim.Spec{Name: "worker-1"})

	cloud, err := openstackapi.NewFromClients(clientsOf(logIn(simulator)), openstackapi.Settings{Region: "RegionOne"})
	if err != nil {
		log.Fatal(err)
	}
	instances, err := cloud.List(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, instance := range instances {
		fmt.Println(instance.Names.InstanceName, instance.State, instance.Zone, instance.Type, instance.Addresses)
	}
	// Output: worker-1 running az1 m1.medium [{InternalIP 10.0.0.5}]
}

func logIn(simulator *openstacksim.Simulator) *gophercloud.ProviderClient {
	provider, err := openstack.NewClient(cloudsim.InMemory.URL + "/identity/v3")
	if err != nil {
		log.Fatal(err)
	}
	provider.HTTPClient.Transport = cloudsim.Transport(simulator)
	if err := openstack.AuthenticateV3(context.Background(), provider, &gophercloud.AuthOptions{
		ApplicationCredentialID: openstacksim.CredentialID, ApplicationCredentialSecret: openstacksim.Secret, AllowReauth: true,
	}, gophercloud.EndpointOpts{}); err != nil {
		log.Fatal(err)
	}
	return provider
}

func clientsOf(provider *gophercloud.ProviderClient) openstackapi.Clients {
	region := cloudsim.InMemory.URL + "/RegionOne"
	return openstackapi.Clients{
		Compute: &gophercloud.ServiceClient{ProviderClient: provider, Type: "compute", Endpoint: region + "/compute/v2.1/"},
		Network: &gophercloud.ServiceClient{ProviderClient: provider, Type: "network", Endpoint: region + "/network/v2.0/"},
	}
}
