// Package guest simulates what a machine sees from the inside: its cloud's
// metadata service, its firmware tables and its config drive.
package guest

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// DMIDir is where the firmware tables are, relative to the root.
const DMIDir = "sys/class/dmi/id"

// Files returns the content, by path relative to the root, of the machine's
// firmware tables, etc/hostname and proc/cmdline.
func Files(m cloudsim.Machine) map[string]string {
	dmi := map[string]string{"product_uuid": m.SystemUUID, "product_serial": m.SystemUUID, "chassis_asset_tag": ""}
	switch m.Cloud {
	case "aws":
		dmi["sys_vendor"], dmi["product_name"] = "Amazon EC2", "m6i.large"
		dmi["chassis_asset_tag"], dmi["board_asset_tag"] = "Amazon EC2", m.ID
	case "azure":
		dmi["sys_vendor"], dmi["product_name"] = "Microsoft Corporation", "Virtual Machine"
		dmi["chassis_asset_tag"], dmi["product_serial"] = "7783-7084-3265-9085-8269-3286-77", "0000-0004-5210-8839-1178-4463-02"
	case "openstack":
		dmi["sys_vendor"], dmi["product_name"] = "OpenStack Foundation", "OpenStack Nova"
	case "nutanix":
		dmi["sys_vendor"], dmi["product_name"] = "Nutanix", "AHV"
		dmi["product_serial"] = strings.ToUpper(m.SystemUUID)
	}
	files := map[string]string{
		"etc/hostname": Hostname(m) + "\n",
		"proc/cmdline": "BOOT_IMAGE=/boot/vmlinuz root=/dev/vda1 ro console=ttyS0\n",
	}
	for name, value := range dmi {
		files[DMIDir+"/"+name] = value + "\n"
	}
	return files
}

// Hostname returns the OS hostname as cloud-init sets it: without the domain.
func Hostname(m cloudsim.Machine) string {
	label, _, _ := strings.Cut(m.Hostname, ".")
	label, _, _ = strings.Cut(label, " ")
	return label
}

// WriteFiles writes [Files] under root.
func WriteFiles(root string, m cloudsim.Machine) error { return writeAll(root, Files(m)) }

func writeAll(root string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// ConfigDriveFiles returns the content of an OpenStack or Nutanix machine's
// config drive, for [MakeISO] or [MakeVFAT].
func ConfigDriveFiles(m cloudsim.Machine) map[string]string {
	if m.Cloud == "nutanix" {
		// Provisioners put a random UUID here.
		return map[string]string{"openstack/latest/meta_data.json": toJSON(object{"hostname": m.Hostname, "uuid": cloudsim.UUID("drive", m.ID)})}
	}
	return map[string]string{
		"openstack/latest/meta_data.json":    toJSON(openStackMetadata(m)),
		"openstack/latest/network_data.json": toJSON(openStackNetworks(m)),
		"ec2/latest/meta-data.json":          toJSON(object{"local-ipv4": m.IP.String()}),
	}
}
