package nutanix

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// Boot reads a virtual machine's identity from SMBIOS and its config drive.
// AHV has no metadata service.
type Boot struct{}

// Name implements [providers.BootSource].
func (Boot) Name() string { return Name }

// Detect implements [providers.BootSource].
func (Boot) Detect(dmi func(string) string) bool {
	return dmi("sys_vendor") == "Nutanix" || dmi("product_name") == "AHV"
}

// Fetch makes no request.
func (Boot) Fetch(_ context.Context, guest providers.Guest) (providers.Metadata, error) {
	id := guest.SystemUUID
	if id == "" {
		return providers.Metadata{}, fmt.Errorf("%w: no UUID in /sys/class/dmi/id/product_uuid, which only root can read", providers.ErrBadMetadata)
	}
	// The drive's uuid is made up by the provisioner, so it is not read.
	var drive struct{ Hostname string }
	document, err := guest.ReadConfigDrive("openstack/latest/meta_data.json")
	if err == nil {
		err = providers.DecodeMetadata("meta_data.json on the config drive", document, &drive)
	}

	metadata := providers.Metadata{InstanceID: id, ProviderID: ProviderID(id), Names: Names(id, drive.Hostname, guest.Hostname)}
	_, driveNameErr := nodename.Normalize(nodename.FirstWord(drive.Hostname))
	switch label := strings.ToLower(nodename.FirstLabel(guest.Hostname)); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		metadata.NamesPending = err.Error()
	case driveNameErr != nil && (label == "" || label == "localhost" || label == "(none)"):
		metadata.NamesPending = fmt.Sprintf("no config drive names this machine, and its hostname is still %q", guest.Hostname)
	}
	if guest.WantAddresses {
		addRoutedAddresses(&metadata, guest)
	}
	return metadata, nil
}

// addRoutedAddresses adds those of the interface with the default route.
func addRoutedAddresses(metadata *providers.Metadata, guest providers.Guest) {
	routes, _ := guest.ReadFile("/proc/net/route")
	for line := range strings.Lines(string(routes)) {
		const destination, mask = 1, 7
		fields := strings.Fields(line)
		if len(fields) <= mask || fields[destination] != "00000000" || fields[mask] != "00000000" {
			continue
		}
		if nic, err := net.InterfaceByName(fields[0]); err == nil {
			prefixes, _ := nic.Addrs()
			for _, prefix := range prefixes {
				address, _, _ := strings.Cut(prefix.String(), "/")
				metadata.AddAddress(address)
			}
			return
		}
	}
}
