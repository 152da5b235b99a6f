package bootstrap

import (
	"fmt"
	"strings"

	"github.com/cloudhook-dev/cloudhook/providers"
)

func (m *machine) dmi(file string) string { return m.root.Line("/sys/class/dmi/id/" + file) }

// systemUUID is empty where the firmware has only a placeholder, which every
// machine would share.
func (m *machine) systemUUID() string {
	uuid := strings.ToLower(m.dmi("product_uuid"))
	if strings.Trim(uuid, "0-") == "" || strings.Trim(uuid, "f-") == "" || strings.Trim(uuid, "0123456789abcdef-") != "" {
		return ""
	}
	return uuid
}

// detect makes no request. The kernel command line beats the firmware, which
// operators of a cloud can change.
func (m *machine) detect() (providers.BootSource, error) {
	if m.Provider != auto {
		return m.source(m.Provider), nil
	}
	for argument := range strings.FieldsSeq(m.root.Line("/proc/cmdline")) {
		switch key, platform, _ := strings.Cut(strings.ToLower(argument), "="); key {
		case "cloudhook.provider", "ignition.platform.id", "flatcar.oem.id", "coreos.oem.id", "ci.ds", "ds":
			if platform == "ec2" {
				platform = "aws"
			}
			if source := m.source(platform); source != nil {
				return source, nil
			}
		}
	}
	for _, source := range m.Sources {
		if source.Detect(m.dmi) {
			return source, nil
		}
	}
	return nil, fmt.Errorf("cannot tell the cloud from the firmware (vendor %q, product %q) or the kernel command line; set --provider to one of %s",
		m.dmi("sys_vendor"), m.dmi("product_name"), m.sourceNames())
}
