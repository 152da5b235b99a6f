// Package aws names EC2 instances and reads their identity at boot. Package
// awsapi has what needs the management SDK.
package aws

// Name is this cloud's value for --provider and --cloud-provider.
const Name = "aws"

// ProviderID returns the one spelling that cloudhook gives a Node.
func ProviderID(zone, instanceID string) string {
	return "aws:///" + zone + "/" + instanceID
}
