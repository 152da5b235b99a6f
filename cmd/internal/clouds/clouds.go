// Package clouds is the one place where the programs learn of all four clouds.
package clouds

import (
	"context"
	"fmt"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/aws"
	"github.com/cloudhook-dev/cloudhook/providers/aws/awsapi"
	"github.com/cloudhook-dev/cloudhook/providers/azure"
	"github.com/cloudhook-dev/cloudhook/providers/azure/azureapi"
	"github.com/cloudhook-dev/cloudhook/providers/nutanix"
	"github.com/cloudhook-dev/cloudhook/providers/nutanix/nutanixapi"
	"github.com/cloudhook-dev/cloudhook/providers/openstack"
	"github.com/cloudhook-dev/cloudhook/providers/openstack/openstackapi"
)

// Names are the values of --cloud-provider.
var Names = []string{aws.Name, azure.Name, openstack.Name, nutanix.Name}

// Connect returns the named cloud.
func Connect(ctx context.Context, name string, options providers.Options) (cloud providers.Cloud, err error) {
	switch name {
	case aws.Name:
		cloud, err = awsapi.New(ctx, options)
	case azure.Name:
		cloud, err = azureapi.New(ctx, options)
	case openstack.Name:
		cloud, err = openstackapi.New(ctx, options)
	case nutanix.Name:
		cloud, err = nutanixapi.New(ctx, options)
	default:
		err = fmt.Errorf("unknown cloud provider %q: use aws, azure, openstack or nutanix", name)
	}
	if err != nil {
		return nil, err
	}
	return cloud, nil
}
