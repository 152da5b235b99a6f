package awssim

import "slices"

func (s *Simulator) classicBalancer(req request, name string) (*pool, *apiError) {
	if p := s.pools[name]; p != nil && p.classic && req.account == Account {
		return p, nil
	}
	return nil, badRequest("LoadBalancerNotFound", "There is no ACTIVE Load Balancer named '%s'", name)
}

func (p *pool) instances() string {
	var members []string
	for _, t := range p.registered() {
		members = append(members, element("member", element("InstanceId", t.id)))
	}
	return element("Instances", members...)
}

func (s *Simulator) describeClassicBalancers(req request) (string, *apiError) {
	var balancers []string
	for _, name := range req.list("LoadBalancerNames.member.#") {
		p, failure := s.classicBalancer(req, name)
		if failure != nil {
			return "", failure
		}
		check := element("HealthCheck", element("Target", "TCP:80"), element("Interval", "30"))
		if p.NoHealthProbe {
			check = ""
		}
		balancers = append(balancers, element("member", element("LoadBalancerName", name), element("VPCId", vpcID), p.instances(), check))
	}
	return element("LoadBalancerDescriptions", balancers...), nil
}

func (s *Simulator) requestedInstances(req request) (*pool, []target, *apiError) {
	p, failure := s.classicBalancer(req, req.Get("LoadBalancerName"))
	var targets []target
	for _, id := range req.list("Instances.member.#.InstanceId") {
		targets = append(targets, target{id: id})
	}
	return p, targets, failure
}

func (s *Simulator) registerInstances(req request) (string, *apiError) {
	p, targets, failure := s.requestedInstances(req)
	if failure != nil {
		return "", failure
	}
	if unknown, notRunning := s.unfit(req, targets); len(unknown)+len(notRunning) > 0 {
		return "", errInvalidInstance
	}
	if !p.register(targets) {
		return "", badRequest("LimitExceeded", "The maximum number of registered instances has been reached")
	}
	return p.instances(), nil
}

func (s *Simulator) deregisterInstances(req request) (string, *apiError) {
	p, targets, failure := s.requestedInstances(req)
	if failure != nil {
		return "", failure
	}
	if unknown, _ := s.unfit(req, slices.DeleteFunc(slices.Clone(targets), p.has)); len(unknown) > 0 {
		return "", errInvalidInstance
	}
	for _, t := range targets {
		p.deregister(t)
	}
	return p.instances(), nil
}

// errInvalidInstance names no instance, since the API does not promise to.
var errInvalidInstance = badRequest("InvalidInstance", "InvalidInstance")
