package openstackapi_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/openstacksim"
)

func describe(addresses []providers.Address) string {
	var words []string
	for _, address := range addresses {
		words = append(words, fmt.Sprintf("%.1s:%s", address.Type, address.Value))
	}
	return strings.Join(words, " ")
}

func TestAddressesFollowUpstream(t *testing.T) {
	storage := openstacksim.Port{Network: "storage", IPs: ips("10.9.0.5")}
	k8s := openstacksim.Port{Network: "k8s", IPs: ips("10.1.0.5", "fd00::5")}
	vlan := openstacksim.Port{Network: "vlan", IPs: ips("10.7.0.5"), Subport: true}
	type ports = []openstacksim.Port
	for name, c := range map[string]struct {
		config string
		ports  ports
		want   string
	}{
		"in Neutron's order":       {"", ports{storage, k8s}, "I:10.9.0.5 I:10.1.0.5 I:fd00::5"},
		"internal network last":    {"internal-network-name = k8s", ports{storage, k8s}, "I:10.1.0.5 I:fd00::5"},
		"internal network first":   {"internal-network-name = k8s", ports{k8s, storage}, "I:10.1.0.5 I:fd00::5"},
		"networks on two lines":    {"internal-network-name = k8s\ninternal-network-name = vlan", ports{storage, k8s, vlan}, "I:10.1.0.5 I:fd00::5 I:10.7.0.5"},
		"networks on one line":     {"internal-network-name = k8s, vlan", ports{storage, k8s, vlan}, "I:10.1.0.5 I:fd00::5 I:10.7.0.5"},
		"public network":           {"public-network-name = storage", ports{storage, k8s}, "I:10.1.0.5 I:fd00::5 E:10.9.0.5"},
		"no IPv6":                  {"ipv6-support-disabled = true", ports{k8s}, "I:10.1.0.5"},
		"sorted by range":          {"address-sort-order = fd00::/8, 10.1.0.0/16", ports{storage, k8s}, "I:fd00::5 I:10.1.0.5 I:10.9.0.5"},
		"sorted within a range":    {"address-sort-order = 10.0.0.0/8", ports{storage, k8s}, "I:10.1.0.5 I:10.9.0.5 I:fd00::5"},
		"subport of a trunk":       {"", ports{storage, vlan}, "I:10.9.0.5 I:10.7.0.5"},
		"subport on other network": {"internal-network-name = storage", ports{storage, vlan}, "I:10.9.0.5"},
	} {
		simulate(t, "[Networking]\n"+c.config, func(t *testing.T, f *fixture) {
			m := f.launch()
			f.EditServer(m.ID, func(s *openstacksim.Server) { s.Ports = c.ports })
			for way, instance := range map[string]*providers.Instance{"Get": f.get(m), "List": f.list()[0]} {
				if got := describe(instance.Addresses); got != c.want {
					t.Errorf("%s: %s gives %s, want %s", name, way, got, c.want)
				}
				if first := instance.Interfaces[0]; first.IP.String() != instance.Addresses[0].Value || first.Subnet == "" {
					t.Errorf("%s: %s gives the first interface %v", name, way, first)
				}
			}
		})
	}
}

func TestAccessAddressesAndHostnameComeBeforeFloatingIPs(t *testing.T) {
	simulate(t, "", func(t *testing.T, f *fixture) {
		m := f.Fleet().Launch(cloudsim.Spec{PublicIP: netip.MustParseAddr("203.0.113.7"), Tags: map[string]string{"hostname": "node-a"}})
		f.EditServer(m.ID, func(s *openstacksim.Server) { s.AccessIPv4, s.AccessIPv6 = "198.51.100.1", "2001:db8::1" })
		if got, want := describe(f.get(m).Addresses), "I:"+m.IP.String()+" E:198.51.100.1 E:2001:db8::1 H:node-a E:203.0.113.7"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestInterfacesDoNotDependOnPower(t *testing.T) {
	simulate(t, "", func(t *testing.T, f *fixture) {
		m := f.launch()
		f.EditServer(m.ID, func(s *openstacksim.Server) {
			s.Ports = append(s.Ports, openstacksim.Port{Network: "a-sorts-first", IPs: ips("10.9.0.5")})
		})
		running := f.get(m).Interfaces
		for _, status := range []string{"SHUTOFF", "BUILD"} {
			f.SetStatus(m.ID, status)
			if got := f.get(m).Interfaces; !slices.Equal(got, running) {
				t.Errorf("%s: %v, but %v while running", status, got, running)
			}
		}
	})
}

func TestUnbuiltServerHasNoInterfaceWhileItsNetworksAreUnknown(t *testing.T) {
	simulate(t, "[Networking]\ninternal-network-name = k8s", func(t *testing.T, f *fixture) {
		m := f.launch()
		f.SetStatus(m.ID, "BUILD")
		if got := f.get(m).Interfaces; got != nil {
			t.Errorf("interfaces = %v", got)
		}
	})
}
