// Package clouds pairs each simulator with its real provider, for tests that
// run on all four.
package clouds

import (
	"context"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/aws/awsapi"
	"github.com/cloudhook-dev/cloudhook/providers/azure/azureapi"
	"github.com/cloudhook-dev/cloudhook/providers/nutanix/nutanixapi"
	"github.com/cloudhook-dev/cloudhook/providers/openstack/openstackapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/awssim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/azuresim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/nutanixsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/openstacksim"
)

// Names are the simulated clouds.
var Names = []string{"aws", "azure", "openstack", "nutanix"}

// NewSimulator returns an empty cloud of one of the [Names].
func NewSimulator(name string) cloudsim.Simulator {
	switch name {
	case "aws":
		return awssim.New()
	case "azure":
		return azuresim.New()
	case "openstack":
		return openstacksim.New()
	case "nutanix":
		return nutanixsim.New()
	}
	panic("no simulator for " + name)
}

// Connect returns the real provider, talking to the simulator in memory. Its
// config is written into dir.
func Connect(ctx context.Context, simulator cloudsim.Simulator, dir string) (providers.Cloud, error) {
	config, err := simulator.WriteConfig(dir, cloudsim.InMemory)
	if err != nil {
		return nil, err
	}
	options := providers.Options{ConfigFile: config.File, Objects: config, Transport: cloudsim.Transport(simulator)}
	switch simulator.(type) {
	case *awssim.Simulator:
		return awsapi.New(ctx, options)
	case *azuresim.Simulator:
		return azureapi.New(ctx, options)
	case *openstacksim.Simulator:
		return openstackapi.New(ctx, options)
	default:
		return nutanixapi.New(ctx, options)
	}
}

// Cluster returns the selection that a user of the named cloud would configure.
// It is empty where the cloud's own config says enough.
func Cluster(name string) providers.Selector {
	if name == "aws" || name == "azure" {
		return providers.Selector{}
	}
	return providers.Selector{Tags: map[string]string{cloudsim.PlainClusterTag: "demo"}}
}
