package lbmembership

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cloudhook-dev/cloudhook/providers"
)

// planner is the working state of [NewPlan].
type planner struct {
	Input
	facts providers.PoolFacts
	plan  Plan

	members map[string]*memberState
	groups  map[string]group // by the key of their template
	// taken counts the slots in use.
	taken int
	// upheld counts the claims that a selected instance spoke for.
	upheld int
	// staying are the members that are in the pool and are to remain there.
	staying []providers.Member
}

type memberState struct {
	present bool
	// settled is true once an instance has spoken for the member.
	settled bool
}

// group says what kinds of Node the instances that share a template have.
type group struct{ included, excluded bool }

func (g group) closed() bool { return g.excluded && !g.included }

// candidate is a selected instance, and what matters of its Node.
type candidate struct {
	instance                 *providers.Instance
	members                  []providers.Member
	node                     string
	hasNode, leaving, exempt bool
}

func (c *candidate) step(member providers.Member, why string) Step {
	if member.Template {
		return Step{Member: member, Why: why}
	}
	member.Instance = c.instance
	return Step{Member: member, InstanceID: c.instance.ID, Node: c.node, Why: why}
}

func (p *planner) notify(notice Notice) { p.plan.Notices = append(p.plan.Notices, notice) }

func (p *planner) indexMembers() {
	states := make([]memberState, len(p.facts.Members))
	p.members = make(map[string]*memberState, max(len(states), len(p.Instances)))
	p.staying = make([]providers.Member, 0, len(states))
	for i, member := range p.facts.Members {
		states[i].present = true
		p.members[member.Key] = &states[i]
		if !member.Template {
			p.taken++
		}
	}
}

func (p *planner) inCluster(instance *providers.Instance) bool {
	return !p.Cluster.IsEmpty() && p.Cluster.Matches(instance)
}

func (p *planner) selectInstances() (included, excluded []candidate) {
	included = make([]candidate, 0, len(p.Instances))
	honourLabel := p.plan.Role == Inbound && !p.Pool.IgnoreExcludeLabel
	selected := false
	for _, instance := range p.Instances {
		if instance.State == providers.Deleted {
			continue
		}
		node, hasNode := p.Nodes[instance.ID]
		if !p.inCluster(instance) {
			if hasNode {
				p.notify(Notice{Reason: NodeSkipped, InstanceID: instance.ID, Node: node.Name, Message: fmt.Sprintf(
					"instance %s of Node %s is not selected as the cluster's: tag it like the others, or widen cluster.instances", instance.ID, node.Name)})
			}
			continue
		}
		if !p.Pool.Instances.Matches(instance) {
			continue
		}
		selected = true
		isExcluded := honourLabel && node.Excluded
		members, err := p.Current.MembersFor(instance)
		if err != nil {
			if !isExcluded && instance.State != providers.Pending && instance.State != providers.Deleting {
				p.notify(Notice{Reason: Unsuitable, InstanceID: instance.ID, Node: node.Name, Message: fmt.Sprintf("instance %s is skipped: %v", instance.ID, err)})
			}
			continue
		}
		for _, member := range members {
			if member.Template && hasNode {
				g := p.groups[member.Key]
				p.groups[member.Key] = group{included: g.included || !isExcluded, excluded: g.excluded || isExcluded}
			}
		}
		if c := (candidate{instance, members, node.Name, hasNode, node.Leaving, node.Exempt}); isExcluded {
			excluded = append(excluded, c)
		} else {
			included = append(included, c)
		}
	}
	if !selected {
		p.notify(Notice{Reason: NoInstances, Message: "no instance matches its selection: check cluster.instances, the pool's instances and the credentials"})
	}
	return included, excluded
}

func (p *planner) inClosedGroup(member providers.Member) bool {
	return member.Template && p.groups[member.Key].closed()
}

func (p *planner) include(c *candidate) {
	for _, member := range c.members {
		state := p.members[member.Key]
		if state != nil && state.settled || p.inClosedGroup(member) {
			continue
		}
		if state == nil {
			if c.instance.State != providers.Deleting {
				p.members[member.Key] = &memberState{settled: true}
				p.addMissing(c, member)
			}
			continue
		}
		state.settled = true
		if !member.Template {
			p.plan.Wanted++
			p.plan.Present++
			p.staying = append(p.staying, providers.Member{Key: member.Key, Instance: c.instance})
			p.claim(member.Key, c.instance, true)
		}
	}
}

func (p *planner) addMissing(c *candidate, member providers.Member) {
	step := c.step(member, "the instance belongs in the pool")
	if member.Template {
		step.Why = "the group's future instances belong in the pool"
		p.plan.Add = append(p.plan.Add, step)
		return
	}
	claim, claimed := p.Claims[member.Key]
	if claimed {
		p.upheld++
	}
	switch {
	case p.plan.Role == Inbound && c.leaving && claim.Joined && claim.InstanceID == c.instance.ID:
		p.notify(step.notice(HeldOut, fmt.Sprintf("%s was removed by someone else, and stays out while its Node is cordoned or being deleted", step)))
	case !c.hasNode && slices.ContainsFunc(c.members, p.inClosedGroup):
		p.notify(step.notice(HeldOut, fmt.Sprintf("%s waits for its Node, as every other Node of its group is excluded", step)))
	default:
		p.plan.Wanted++
		p.plan.Add = append(p.plan.Add, step)
	}
}

func (p *planner) exclude(c *candidate) {
	for _, member := range c.members {
		state := p.members[member.Key]
		if state == nil || state.settled {
			continue
		}
		state.settled = true
		if member.Template {
			if p.inClosedGroup(member) {
				p.plan.Remove = append(p.plan.Remove, c.step(member, "every Node of its group is excluded from load balancers"))
			}
			continue
		}
		p.claim(member.Key, c.instance, true)
		if c.exempt {
			p.staying = append(p.staying, providers.Member{Key: member.Key, Instance: c.instance})
		} else {
			p.plan.Remove = append(p.plan.Remove, c.step(member, "its Node is excluded from load balancers"))
		}
	}
}

func (p *planner) claim(key string, instance *providers.Instance, present bool) {
	old, claimed := p.Claims[key]
	if claimed && present {
		p.upheld++
	}
	joined := present && p.plan.Role == Inbound
	if old.InstanceID == instance.ID && old.ProviderID == instance.ProviderID && old.Scope == p.Scope && (old.Joined || !joined) {
		return
	}
	claim := NewClaim(instance, p.Scope, p.Now)
	claim.Joined = joined
	if old.InstanceID == instance.ID {
		claim.Started, claim.Joined = old.Started, joined || old.Joined
	}
	p.plan.Claims[key] = claim
}

// serves reports whether the instance may be carrying traffic.
func serves(instance *providers.Instance) bool {
	return instance != nil && instance.State != providers.Stopped && instance.State != providers.Deleting
}

func runs(instance *providers.Instance) bool {
	return instance != nil && instance.State == providers.Running
}

// keepOneAlive takes back the exclusions that would leave no live member. If
// others are about to join, one is kept until they have, and the rest may free
// their slots.
func (p *planner) keepOneAlive() {
	// Only a running instance can stand in for one that is known to run.
	alive := serves
	if slices.ContainsFunc(p.plan.Remove, func(s Step) bool { return runs(s.Member.Instance) && !p.writing[s.Member.Key] }) {
		alive = runs
	}
	live := func(m providers.Member) bool { return !m.Template && alive(m.Instance) }
	steady := func(m providers.Member) bool { return live(m) && !p.writing[m.Key] }
	first := slices.IndexFunc(p.plan.Remove, func(s Step) bool { return steady(s.Member) })
	if first < 0 || slices.ContainsFunc(p.staying, steady) {
		return
	}
	joining := slices.ContainsFunc(p.plan.Add, func(s Step) bool { return live(s.Member) && !p.resting[s.Member.Key] })
	if joining && (p.facts.Capacity == 0 || p.takenAfterRemovals()+1 < p.facts.Capacity) {
		p.plan.Remove = slices.Delete(p.plan.Remove, first, first+1)
		return
	}
	step := p.plan.Remove[first]
	p.plan.Remove = slices.DeleteFunc(p.plan.Remove, func(s Step) bool { return s.Member.Template || steady(s.Member) })
	// A live member that is still being written may yet let them go.
	if !slices.ContainsFunc(p.staying, live) {
		p.notify(step.notice(WouldEmpty, "removing the excluded Nodes would leave it no live instance, so they stay: let another node join, or set ignoreExcludeLabel on the pool"))
	}
}

// reviewClaims deals with the claims that no selected instance spoke for.
func (p *planner) reviewClaims() {
	if p.upheld == len(p.Claims) {
		return
	}
	var orphans []string
	for key := range p.Claims {
		switch state := p.members[key]; {
		case state == nil:
			p.plan.Absent = append(p.plan.Absent, key)
		case !state.settled:
			orphans = append(orphans, key)
		}
	}
	slices.Sort(p.plan.Absent)
	if len(orphans) == 0 {
		return
	}
	slices.Sort(orphans)
	alive := make(map[string]*providers.Instance, len(p.Instances))
	for _, instance := range p.Instances {
		if instance.State != providers.Deleted {
			alive[instance.ID] = instance
		}
	}
	var strangers map[string]string
	if len(p.Gone) > 0 {
		strangers = p.strangersByKey()
	}
	for _, key := range orphans {
		claim := p.Claims[key]
		node := p.Nodes[claim.InstanceID]
		step := Step{Member: providers.Member{Key: key}, InstanceID: claim.InstanceID, Node: node.Name, Why: "the instance is gone"}
		if instance := alive[claim.InstanceID]; instance != nil {
			if instance.State != providers.Deleting {
				p.notify(step.notice(LeftAlone, fmt.Sprintf("%s is no longer selected, but stays while the instance exists: remove it by hand if it should go", step)))
			}
			continue
		}
		if node.Exempt {
			continue
		}
		p.plan.Suspects = append(p.plan.Suspects, claim)
		switch stranger := strangers[key]; {
		case !p.Gone[claim.InstanceID]:
		case stranger != "":
			p.plan.Disowned = append(p.plan.Disowned, key)
			p.notify(step.notice(LeftAlone, fmt.Sprintf("%s has passed to instance %s, which is not selected, so it is no longer ours: remove it by hand if it should go", step, stranger)))
		default:
			p.plan.Remove = append(p.plan.Remove, step)
		}
	}
}

// strangersByKey returns the instances that are not selected, by member key.
func (p *planner) strangersByKey() map[string]string {
	strangers := map[string]string{}
	for _, instance := range p.Instances {
		if instance.State == providers.Deleted || p.inCluster(instance) && p.Pool.Instances.Matches(instance) {
			continue
		}
		// An instance that cannot join has no members.
		members, _ := p.Current.MembersFor(instance)
		for _, member := range members {
			strangers[member.Key] = instance.ID
		}
	}
	return strangers
}

// withholdSharedTemplates adds no template to a group that also holds instances
// which are not selected, since more of their kind would be born into the pool.
func (p *planner) withholdSharedTemplates() {
	if slices.ContainsFunc(p.plan.Add, func(s Step) bool { return s.Member.Template }) {
		strangers := p.strangersByKey()
		p.plan.Add = slices.DeleteFunc(p.plan.Add, func(s Step) bool { return s.Member.Template && strangers[s.Member.Key] != "" })
	}
}

func (p *planner) takenAfterRemovals() int {
	taken := p.taken
	for _, step := range p.plan.Remove {
		if !step.Member.Template {
			taken--
		}
	}
	return taken
}

// shareSlots queues the additions that do not fit, and claims those that do.
func (p *planner) shareSlots() {
	missing := p.plan.Wanted - p.plan.Present
	if room := max(p.facts.Capacity-p.taken, 0); p.facts.Capacity > 0 && missing > room {
		slices.SortStableFunc(p.plan.Add, func(a, b Step) int { return cmp.Compare(p.rank(a), p.rank(b)) })
		fit := len(p.plan.Add) - (missing - room)
		p.plan.Add, p.plan.Queued = p.plan.Add[:fit:fit], p.plan.Add[fit:]
		if needed := p.takenAfterRemovals() + missing; needed > p.facts.Capacity {
			p.notify(Notice{Reason: Shortfall, Message: fmt.Sprintf("it has room for %d members but needs %d: %s",
				p.facts.Capacity, needed, cmp.Or(p.facts.CapacityHint, "raise its quota"))})
		}
	}
	for _, step := range p.plan.Add {
		if !step.Member.Template {
			p.claim(step.Member.Key, step.Member.Instance, false)
		}
	}
}

// rank orders the claimants of too few slots, so that a member that keeps
// failing or is switched off does not hold one that another could use.
func (p *planner) rank(step Step) int {
	switch {
	case step.Member.Template: // takes no slot
		return 0
	case p.writing[step.Member.Key]:
		return 1
	case p.resting[step.Member.Key]:
		return 4
	case serves(step.Member.Instance):
		return 2
	default:
		return 3
	}
}
