package azure

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	imdsEndpoint = "http://169.254.169.254"
	imdsPath     = "/metadata/instance?api-version=2021-10-01"
	// assetTag tells Azure from other Hyper-V hosts.
	assetTag = "7783-7084-3265-9085-8269-3286-77"
)

// Boot reads a virtual machine's identity from IMDS.
type Boot struct{}

// Name implements [providers.BootSource].
func (Boot) Name() string { return Name }

// Detect implements [providers.BootSource].
func (Boot) Detect(dmi func(string) string) bool { return dmi("chassis_asset_tag") == assetTag }

// Fetch takes one round trip.
func (Boot) Fetch(ctx context.Context, guest providers.Guest) (providers.Metadata, error) {
	url := cmp.Or(guest.MetadataURL, imdsEndpoint) + imdsPath
	body, err := guest.Get(ctx, url, http.Header{"Metadata": {"true"}})
	if err != nil {
		return providers.Metadata{}, err
	}
	var document imdsInstance
	if err := providers.DecodeMetadata(url, body, &document); err != nil {
		return providers.Metadata{}, err
	}
	return document.metadata(url)
}

type imdsInstance struct {
	Compute struct {
		Name, ResourceID, VMID, VMScaleSetName string
		OSProfile                              struct{ ComputerName string }
		VirtualMachineScaleSet                 struct{ ID string }
	}
	Network struct {
		Interface []struct{ IPv4, IPv6 imdsFamily }
	}
}

type imdsFamily struct {
	IPAddress []struct{ PrivateIPAddress string }
}

func (d imdsInstance) metadata(source string) (providers.Metadata, error) {
	vm := d.Compute
	if vm.VMID == "" || vm.ResourceID == "" {
		return providers.Metadata{}, fmt.Errorf("%s has no vmId or resourceId yet", source)
	}
	shape := regexp.MustCompile(`(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Compute/(virtualMachineScaleSets/[^/]+/)?virtualMachines/[^/]+$`)
	match := shape.FindStringSubmatch(vm.ResourceID)
	if match == nil {
		return providers.Metadata{}, fmt.Errorf("%w: resourceId from %s is not a virtual machine's", providers.ErrBadMetadata, source)
	}
	inScaleSet := match[1] != "" || vm.VMScaleSetName != "" || vm.VirtualMachineScaleSet.ID != ""
	id := strings.ToLower(vm.VMID)
	metadata := providers.Metadata{
		InstanceID: id,
		ProviderID: ProviderID(vm.ResourceID),
		Names:      Names(id, vm.Name, vm.OSProfile.ComputerName, inScaleSet),
	}
	// Later interfaces and addresses belong to pods under Azure CNI.
	if nics := d.Network.Interface; len(nics) > 0 {
		for _, family := range []imdsFamily{nics[0].IPv4, nics[0].IPv6} {
			if len(family.IPAddress) > 0 {
				metadata.AddAddress(family.IPAddress[0].PrivateIPAddress)
			}
		}
	}
	// A machine made from a specialised disk never has a computer name, so its
	// absence counts only while the network, too, is missing.
	if vm.Name == "" || vm.OSProfile.ComputerName == "" && len(metadata.Addresses) == 0 {
		metadata.NamesPending = "IMDS has no name or computerName yet"
	}
	return metadata, nil
}
