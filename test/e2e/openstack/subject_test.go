//go:build e2e

package openstack

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"

	"github.com/cloudhook-dev/cloudhook/test/contract"
)

const memberPort = 6443

func (c *realCloud) setup(config string) contract.Setup {
	return contract.Setup{New: func(t *testing.T) contract.Subject {
		return contract.Subject{
			Cloud:      connect(t, config),
			Launch:     func() contract.Machine { return c.launch(t, nil) },
			Stop:       func(m contract.Machine) { c.act(t, m, "os-stop", nil) },
			Delete:     func(m contract.Machine) { c.act(t, m, "forceDelete", nil) },
			CreatePool: func() (string, int32) { return c.createPool(t, ""), memberPort },
			PoolMembers: func(pool string) (ids []string) {
				for address := range c.members(t, pool) {
					owner, _ := c.owners.LoadOrStore(address, address)
					ids = append(ids, owner.(string))
				}
				return ids
			},
			AddToPool: func(pool string, m contract.Machine) {
				c.addMember(t, pool, object{"address": m.IP, "protocol_port": memberPort})
			},
		}
	}}
}

// launch gives each server an address of its own, which is never used again.
func (c *realCloud) launch(t *testing.T, overrides object) contract.Machine {
	t.Helper()
	serial := c.launched.Add(1)
	m := contract.Machine{NodeName: fmt.Sprint("worker-", serial), IP: netip.AddrFrom4([4]byte{192, 0, 2, byte(100 + serial)})}
	server := object{"name": m.NodeName, "imageRef": c.Image, "flavorRef": "small", "networks": []object{{"uuid": c.Private, "fixed_ip": m.IP}}}
	maps.Copy(server, overrides)
	var made struct{ Server struct{ ID string } }
	c.call(t, "POST", nova+"/servers", object{"server": server}, &made)
	m.ID, m.ProviderID = made.Server.ID, "openstack:///"+made.Server.ID
	c.owners.Store(m.IP.String(), m.ID)
	c.awaitStatus(t, m, "ACTIVE")
	return m
}

func (c *realCloud) act(t *testing.T, m contract.Machine, action string, arguments any) {
	t.Helper()
	c.call(t, "POST", nova+"/servers/"+m.ID+"/action", object{action: arguments}, nil)
}

func (c *realCloud) awaitStatus(t *testing.T, m contract.Machine, status string) {
	t.Helper()
	await(t, m.ID+" to be "+status, func() bool {
		var reply struct{ Server object }
		c.call(t, "GET", nova+"/servers/"+m.ID, nil, &reply)
		if reply.Server["status"] == "ERROR" {
			t.Fatalf("server %s failed: %v", m.ID, reply.Server["fault"])
		}
		return reply.Server["status"] == status && reply.Server["OS-EXT-STS:task_state"] == nil
	})
}

func (c *realCloud) createPool(t *testing.T, name string) string {
	t.Helper()
	var balancer struct{ LoadBalancer struct{ ID string } }
	c.call(t, "POST", octavia+"/loadbalancers", object{"loadbalancer": object{"vip_subnet_id": c.Subnet}}, &balancer)
	c.awaitActive(t, "loadbalancer", balancer.LoadBalancer.ID)
	var made struct{ Pool struct{ ID string } }
	c.call(t, "POST", octavia+"/pools", object{"pool": object{
		"name": name, "loadbalancer_id": balancer.LoadBalancer.ID, "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN",
	}}, &made)
	c.awaitActive(t, "pool", made.Pool.ID)
	return made.Pool.ID
}

func (c *realCloud) awaitActive(t *testing.T, kind, id string) {
	t.Helper()
	await(t, kind+" "+id, func() bool {
		var reply map[string]object
		c.call(t, "GET", octavia+"/"+kind+"s/"+id, nil, &reply)
		return reply[kind]["provisioning_status"] == "ACTIVE"
	})
}

// addMember returns while the load balancer is still PENDING_UPDATE.
func (c *realCloud) addMember(t *testing.T, pool string, member object) {
	t.Helper()
	c.awaitActive(t, "pool", pool)
	c.call(t, "POST", octavia+"/pools/"+pool+"/members", object{"member": member}, nil)
}

// members returns the pool's members by address.
func (c *realCloud) members(t *testing.T, pool string) map[string]object {
	t.Helper()
	members := map[string]object{}
	for next := octavia + "/pools/" + pool + "/members"; next != ""; {
		var page struct {
			Members []object
			Links   []struct{ Rel, Href string } `json:"members_links"`
		}
		c.call(t, "GET", next, nil, &page)
		for _, member := range page.Members {
			members[member["address"].(string)] = member
		}
		next = ""
		for _, link := range page.Links {
			if link.Rel == "next" {
				next = link.Href
			}
		}
	}
	return members
}
