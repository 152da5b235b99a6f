// Package openstack names Nova servers and reads their identity at boot.
// Package openstackapi has what needs the management SDK.
package openstack

// Name is this cloud's value for --provider and --cloud-provider.
const Name = "openstack"

// ProviderID returns the spelling that cloudhook gives a Node. region is empty
// unless the cluster uses regional provider IDs.
func ProviderID(region, uuid string) string {
	return "openstack://" + region + "/" + uuid
}
