// Package nutanix names AHV virtual machines and reads their identity at boot.
// Package nutanixapi has what needs the management SDK.
package nutanix

import "strings"

// Name is this cloud's value for --provider and --cloud-provider.
const Name = "nutanix"

// ProviderID returns the one spelling that cloudhook gives a Node.
func ProviderID(uuid string) string {
	return "nutanix://" + strings.ToLower(uuid)
}
