package awssim

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

const (
	defaultCapacity = 1000
	drainTime       = 300 * time.Second
	elbARNPrefix    = "arn:aws:elasticloadbalancing:" + region + ":" + Account + ":"
)

// TargetGroup holds the settings that a [cloudsim.PoolSpec] lacks.
type TargetGroup struct {
	// IPv6 makes it a group of IPv6 targets.
	IPv6 bool
	// Internal puts it behind an internal Network Load Balancer.
	Internal bool
	// Unattached puts it behind no load balancer.
	Unattached bool
}

type pool struct {
	cloudsim.PoolSpec
	TargetGroup
	classic bool
	// targets holds the time at which each was deregistered, or zero.
	targets map[target]time.Time
}

type target struct {
	id   string
	port int32
}

// CreatePool implements [cloudsim.Simulator] with a target group.
func (s *Simulator) CreatePool(spec cloudsim.PoolSpec) string {
	return s.CreateTargetGroup(spec, TargetGroup{})
}

// CreateTargetGroup makes an empty target group and returns its ARN.
func (s *Simulator) CreateTargetGroup(spec cloudsim.PoolSpec, settings TargetGroup) string {
	spec.Port = cmp.Or(spec.Port, 80)
	return s.addPool(elbARNPrefix+"targetgroup/"+spec.Name+"/73e2d6bc24d8a067", &pool{PoolSpec: spec, TargetGroup: settings})
}

// CreateClassicPool makes an empty Classic Load Balancer and returns its name.
func (s *Simulator) CreateClassicPool(spec cloudsim.PoolSpec) string {
	spec.Port, spec.ByAddress = 0, false
	return s.addPool(spec.Name, &pool{PoolSpec: spec, classic: true})
}

func (s *Simulator) addPool(id string, p *pool) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.Capacity, p.targets = cmp.Or(p.Capacity, defaultCapacity), map[target]time.Time{}
	s.pools[id] = p
	return id
}

// PoolMembers implements [cloudsim.Simulator]. It leaves out draining targets.
func (s *Simulator) PoolMembers(poolID string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var members []string
	for _, t := range s.pools[poolID].registered() {
		members = append(members, cmp.Or(s.machineAt(t.id), t.id))
	}
	slices.Sort(members)
	return members
}

func (s *Simulator) machineAt(address string) string {
	ip, err := netip.ParseAddr(address)
	if err != nil {
		return ""
	}
	return s.indexed().live[ip]
}

// SetPoolMember implements [cloudsim.Simulator].
func (s *Simulator) SetPoolMember(poolID, machineID string, member bool) {
	m, known := s.fleet.Get(machineID)
	if !known {
		panic("awssim: no machine " + machineID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pools[poolID]
	t := target{m.ID, p.Port}
	if p.ByAddress && p.IPv6 {
		t.id = m.IPv6.String()
	} else if p.ByAddress {
		t.id = m.IP.String()
	}
	if member {
		p.targets[t] = time.Time{}
	} else {
		p.deregister(t)
	}
}

// listed returns the targets that are registered or still draining.
func (p *pool) listed() []target {
	maps.DeleteFunc(p.targets, func(_ target, since time.Time) bool { return !since.IsZero() && time.Since(since) >= drainTime })
	return slices.SortedFunc(maps.Keys(p.targets), func(a, b target) int {
		return cmp.Or(strings.Compare(a.id, b.id), cmp.Compare(a.port, b.port))
	})
}

func (p *pool) registered() []target {
	return slices.DeleteFunc(p.listed(), func(t target) bool { return !p.has(t) })
}

func (p *pool) has(t target) bool {
	since, present := p.targets[t]
	return present && since.IsZero()
}

// register adds all of the targets, or none if they do not all fit.
func (p *pool) register(targets []target) bool {
	added := slices.DeleteFunc(slices.Clone(targets), p.has)
	if len(added) > 0 && len(p.registered())+len(added) > p.Capacity {
		return false
	}
	for _, t := range added {
		p.targets[t] = time.Time{}
	}
	return true
}

func (p *pool) deregister(t target) {
	if p.has(t) {
		p.targets[t] = time.Now()
	}
}

// unfit returns those of the instances that EC2 does not show, and those that
// are not running.
func (s *Simulator) unfit(req request, targets []target) (unknown, notRunning []string) {
	for _, t := range targets {
		if m, known := s.fleet.Get(t.id); !known || !s.shows(req, &m) {
			unknown = append(unknown, t.id)
		} else if s.stateOf(&m) != "running" {
			notRunning = append(notRunning, t.id)
		}
	}
	return unknown, notRunning
}
