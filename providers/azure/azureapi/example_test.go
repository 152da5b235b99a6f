package azureapi_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/azure/azureapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/azuresim"
)

func Example() {
	// A simulator and its azure.json stand in for a subscription and yours.
	simulator := azuresim.New()
	simulator.Fleet().Launch(cloudsim.Spec{Name: "worker-1"})
	dir, err := os.MkdirTemp("", "azure")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	config, err := simulator.WriteConfig(dir, cloudsim.InMemory)
	if err != nil {
		log.Panic(err)
	}

	ctx := context.Background()
	cloud, err := azureapi.New(ctx, providers.Options{ConfigFile: config.File, Transport: cloudsim.Transport(simulator)})
	if err != nil {
		log.Panic(err)
	}
	instances, err := cloud.List(ctx)
	if err != nil {
		log.Panic(err)
	}
	for _, instance := range instances {
		fmt.Println(instance.Names.InstanceName, instance.State, instance.Zone, instance.Addresses[0].Value)
	}
	// Output: worker-1 running eastus-1 10.0.0.5
}
