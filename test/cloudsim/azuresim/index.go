package azuresim

import (
	"maps"
	"strings"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

const subscriptionID = "/subscriptions/" + cloudsim.AzureSubscription

// index is the fleet as ARM addresses it. Paths are in lower case.
type index struct {
	version int
	byID    map[string]*machine
	sets    map[string]*scaleSet
	groups  map[string]bool
	// resources finds the machine that a VM, interface or public address belongs to.
	resources   map[string]*machine
	collections map[string][]*machine
}

// machine is a fleet's machine and what Azure keeps about it.
type machine struct {
	cloudsim.Machine
	resource
	// nic is the interface as last written, or nil if it never was. A Uniform
	// instance has its interface's configuration here.
	nic Object
	// failedNIC is a write that failed. Reads show it, but no pool does.
	failedNIC Object
	// status overrides what the fleet's power state implies.
	status *Status
	// keepsNIC leaves the interface behind when the machine is deleted.
	keepsNIC bool
}

func groupID(group string) string { return subscriptionID + "/resourceGroups/" + group }

func setID(group, name string) string {
	return groupID(group) + "/providers/" + compute + "virtualMachineScaleSets/" + name
}

func (m *machine) isUniform() bool { return m.ScaleSet != "" && !m.Flex }
func (m *machine) isLive() bool    { return m.Power != cloudsim.Deleted }
func (m *machine) hasNIC() bool    { return m.isLive() || m.keepsNIC }

func (m *machine) nicID() string {
	if m.isUniform() {
		return m.ResourceID + "/networkInterfaces/" + setNICName
	}
	return groupID(m.ResourceGroup) + "/providers/" + network + "networkInterfaces/" + m.Name + "-Nic"
}

func (m *machine) publicIPID() string {
	if m.isUniform() {
		return m.nicID() + "/ipConfigurations/" + ipv4Configuration + "/publicIPAddresses/public"
	}
	return groupID(m.ResourceGroup) + "/providers/" + network + "publicIPAddresses/" + m.Name + "-Public"
}

func (s *Simulator) shows(m *machine) bool { return m != nil && s.fleet.Visible(m.Machine) }

func (s *Simulator) followFleet() {
	version := s.fleet.Version()
	if version == s.version {
		return
	}
	s.version, s.resources, s.collections = version, map[string]*machine{}, map[string][]*machine{}
	for _, latest := range s.fleet.All() {
		m, known := s.byID[latest.ID]
		if !known {
			m = &machine{}
			s.byID[latest.ID] = m
		}
		m.Machine = latest
		if !known {
			s.groups[strings.ToLower(m.ResourceGroup)] = true
			s.inheritModel(m)
		}
		if m.hasNIC() {
			s.file(m)
		}
	}
}

func (s *Simulator) file(m *machine) {
	add := func(id string, collections ...string) {
		s.resources[strings.ToLower(id)] = m
		for _, path := range collections {
			path = strings.ToLower(path)
			s.collections[path] = append(s.collections[path], m)
		}
	}
	computeScope, networkScope := groupID(m.ResourceGroup)+"/providers/"+compute, groupID(m.ResourceGroup)+"/providers/"+network
	vmLists := []string{computeScope + "virtualMachines", subscriptionID + "/providers/" + compute + "virtualMachines"}
	if m.isUniform() {
		networkScope = setID(m.ResourceGroup, m.ScaleSet) + "/"
		vmLists = []string{networkScope + "virtualMachines"}
	}
	if m.isLive() {
		add(m.ResourceID, vmLists...)
	}
	add(m.nicID(), networkScope+"networkInterfaces")
	if m.PublicIP.IsValid() {
		add(m.publicIPID(), networkScope+"publicIPAddresses")
	}
}

// Move moves a machine to another resource group, where it keeps its vmId under
// a new resource ID. A member of a scale set takes the whole set along. It
// returns the machine as it now is.
func (s *Simulator) Move(machineID, group string) cloudsim.Machine {
	defer s.lock()()
	first := s.byID[machineID].Machine
	s.groups[strings.ToLower(group)] = true
	if set := s.sets[strings.ToLower(setID(first.ResourceGroup, first.ScaleSet))]; set != nil {
		delete(s.sets, strings.ToLower(set.id()))
		set.group = group
		s.sets[strings.ToLower(set.id())] = set
	}
	for id, other := range s.byID {
		if id == machineID || first.ScaleSet != "" && other.ScaleSet == first.ScaleSet && other.ResourceGroup == first.ResourceGroup {
			s.fleet.Update(id, func(m *cloudsim.Machine) {
				tail := strings.TrimPrefix(m.ResourceID, groupID(m.ResourceGroup))
				m.ResourceGroup, m.ResourceID, m.ProviderID = group, groupID(group)+tail, "azure://"+groupID(strings.ToLower(group))+tail
			})
		}
	}
	moved, _ := s.fleet.Get(machineID)
	return moved
}

// DeleteGroup deletes a resource group with its machines and scale sets.
func (s *Simulator) DeleteGroup(group string) {
	defer s.lock()()
	for id, m := range s.byID {
		if strings.EqualFold(m.ResourceGroup, group) {
			s.fleet.Delete(id)
		}
	}
	maps.DeleteFunc(s.sets, func(_ string, set *scaleSet) bool { return strings.EqualFold(set.group, group) })
	delete(s.groups, strings.ToLower(group))
}

// KeepNIC makes a plain machine's interface, and its place in pools, outlive it.
func (s *Simulator) KeepNIC(machineID string) {
	defer s.lock()()
	s.byID[machineID].keepsNIC = true
}
