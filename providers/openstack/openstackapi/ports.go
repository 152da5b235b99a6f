package openstackapi

import (
	"context"
	"net/url"
	"slices"

	"github.com/cloudhook-dev/cloudhook/providers"
)

// idsPerQuery keeps a URL well under the 8 KiB that servers take.
const idsPerQuery = 100

var (
	opListPorts    = providers.Operation{Name: "get_port"}
	opListNetworks = providers.Operation{Name: "get_network"}
)

type port struct {
	ID       string `json:"id"`
	Device   string `json:"device_id"`
	Network  string `json:"network_id"`
	Status   string `json:"status"`
	FixedIPs []struct {
		Subnet string `json:"subnet_id"`
		IP     string `json:"ip_address"`
	} `json:"fixed_ips"`
	Trunk struct {
		Subports []struct {
			ID string `json:"port_id"`
		} `json:"sub_ports"`
	} `json:"trunk_details"`
}

// serverNetwork is what Neutron knows of one server, in Neutron's order.
type serverNetwork struct{ ports, subports []*port }

func (c *Cloud) listPorts(ctx context.Context, filter url.Values) ([]port, error) {
	filter["fields"] = []string{"id", "device_id", "network_id", "status", "fixed_ips", "trunk_details"}
	return list[port](ctx, c, request{op: opListPorts, service: neutron, path: "ports", query: filter}, "ports")
}

// projectPorts does not filter on device_owner, which holds the zone's name.
func (c *Cloud) projectPorts(ctx context.Context) (map[string]serverNetwork, error) {
	s, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	filter := url.Values{}
	if s.admin {
		filter.Set("project_id", s.project)
	}
	ports, err := c.listPorts(ctx, filter)
	return byServer(ports), err
}

func (c *Cloud) serverPorts(ctx context.Context, uuid string) (map[string]serverNetwork, error) {
	ports, err := c.listPorts(ctx, url.Values{"device_id": {uuid}})
	if err != nil {
		return nil, err
	}
	var subportIDs []string
	for _, p := range ports {
		for _, subport := range p.Trunk.Subports {
			subportIDs = append(subportIDs, subport.ID)
		}
	}
	for ids := range slices.Chunk(subportIDs, idsPerQuery) {
		subports, err := c.listPorts(ctx, url.Values{"id": ids})
		if err != nil {
			return nil, err
		}
		ports = append(ports, subports...)
	}
	return byServer(ports), nil
}

func byServer(ports []port) map[string]serverNetwork {
	byID := make(map[string]*port, len(ports))
	for i := range ports {
		byID[ports[i].ID] = &ports[i]
	}
	networks := make(map[string]serverNetwork, len(ports))
	for i := range ports {
		p := &ports[i]
		network := networks[p.Device]
		network.ports = append(network.ports, p)
		for _, subport := range p.Trunk.Subports {
			if known := byID[subport.ID]; known != nil {
				network.subports = append(network.subports, known)
			}
		}
		networks[p.Device] = network
	}
	return networks
}

// named is an entry of a list of networks or flavors.
type named struct{ ID, Name string }

func (c *Cloud) readNetworkNames(ctx context.Context) (map[string]string, error) {
	query := url.Values{"fields": {"id", "name"}}
	networks, err := list[named](ctx, c, request{op: opListNetworks, service: neutron, path: "networks", query: query}, "networks")
	names := make(map[string]string, len(networks))
	for _, network := range networks {
		names[network.ID] = network.Name
	}
	return names, err
}
