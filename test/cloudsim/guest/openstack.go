package guest

import (
	"net/http"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

func serveOpenStack(w http.ResponseWriter, r *http.Request, m cloudsim.Machine, halfFilled bool) {
	switch path := r.URL.Path; {
	case path == "/openstack/latest/meta_data.json" && halfFilled:
		reply(w, "application/json", toJSON(object{"uuid": m.ID}))
	case path == "/openstack/latest/meta_data.json":
		reply(w, "application/json", toJSON(openStackMetadata(m)))
	case path == "/openstack/latest/network_data.json" && !halfFilled:
		reply(w, "application/json", toJSON(openStackNetworks(m)))
	case path == "/latest/meta-data/local-ipv4" && !halfFilled:
		reply(w, "text/plain", m.IP.String())
	default:
		refuse(w, http.StatusNotFound)
	}
}

func openStackMetadata(m cloudsim.Machine) object {
	return object{
		"uuid":              m.ID,
		"name":              m.Name,
		"hostname":          m.Hostname,
		"availability_zone": m.ZoneName,
		"admin_pass":        Secret,
		"launch_index":      0,
		"devices":           []object{},
	}
}

// openStackNetworks has no IPv4 address, as on every subnet with DHCP.
func openStackNetworks(m cloudsim.Machine) object {
	networks := []object{{"id": "network0", "link": "tap0", "type": "ipv4_dhcp"}}
	if m.IPv6.IsValid() {
		networks = append(networks, object{"id": "network1", "link": "tap0", "type": "ipv6_slaac", "ip_address": m.IPv6.String()})
	}
	return object{"links": []object{{"id": "tap0", "type": "ovs"}}, "networks": networks, "services": []object{}}
}
