package lbmembership_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	lb "github.com/cloudhook-dev/cloudhook/lbmembership"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// drawInput makes a pool in any state, with a few machines that are alive,
// strangers, unlisted or gone.
func drawInput(t *rapid.T) (in lb.Input, facts providers.PoolFacts, members map[string]bool) {
	chance := func(label string) bool { return rapid.IntRange(0, 3).Draw(t, label) == 0 }
	in = lb.Input{
		Pool:    lb.Pool{Role: rapid.SampledFrom([]lb.Role{lb.Inbound, lb.Inbound, lb.Outbound}).Draw(t, "role"), IgnoreExcludeLabel: chance("ignore")},
		Cluster: cluster, Scope: "home", Nodes: nodes{}, Claims: claims{}, Gone: map[string]bool{},
	}
	facts = providers.PoolFacts{SuppliesSNAT: chance("snat"), Capacity: rapid.IntRange(0, 6).Draw(t, "capacity")}
	members = map[string]bool{}
	for i := range rapid.IntRange(0, 8).Draw(t, "machines") {
		id, ip := fmt.Sprint("m", i), fmt.Sprint("10.0.0.", i)
		instance := machine(id, ip, inGroup(rapid.SampledFrom([]string{"", "group1", "group2"}).Draw(t, "group")),
			inState(rapid.SampledFrom([]providers.State{providers.Running, providers.Running, providers.Stopped, providers.Deleting, providers.Pending, providers.Other}).Draw(t, "state")))
		switch rapid.SampledFrom([]string{"ours", "ours", "ours", "stranger", "unlisted", "gone"}).Draw(t, "kind") {
		case "stranger":
			stranger(instance)
			fallthrough
		case "ours":
			in.Instances = append(in.Instances, instance)
		case "gone":
			in.Gone[id] = true
		}
		if !chance("no node") {
			in.Nodes[id] = lb.Node{Name: id, Excluded: rapid.Bool().Draw(t, "excluded"), Leaving: chance("leaving"), Exempt: chance("exempt")}
		}
		if rapid.Bool().Draw(t, "member") {
			members[ip] = true
		}
		if instance.ScaleSet != "" && chance("template") {
			members[instance.ScaleSet] = true
		}
		if rapid.Bool().Draw(t, "claimed") {
			in.Claims[ip] = claimOf(id)
		}
	}
	return in, facts, members
}

func TestPlansAreSafeConvergeAndStayPut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			in, facts, members := drawInput(t)
			plan := converge(t, &in, facts, members)
			checkComplete(t, in, plan, facts, members)
		}
	})
}

// converge applies plans until one is empty, and checks each on the way.
func converge(t *rapid.T, in *lb.Input, facts providers.PoolFacts, members map[string]bool) lb.Plan {
	serving := func() bool {
		return slices.ContainsFunc(in.Instances, func(i *providers.Instance) bool {
			return i.State == providers.Running && cluster.Matches(i) && members[i.Interfaces[0].IP.String()]
		})
	}
	var history []string
	// At worst: free a slot, add, remove the member kept until then, add, note
	// that it has joined, and find nothing to do.
	for range 6 {
		facts.Members = membersOf(slices.Sorted(maps.Keys(members))...)
		in.Current = toyPool{facts: facts}
		plan := lb.NewPlan(*in)
		again := lb.NewPlan(*in)
		expect(t, "the same input's additions", keysOf(again.Add), keysOf(plan.Add)...)
		expect(t, "the same input's removals", keysOf(again.Remove), keysOf(plan.Remove)...)
		if len(plan.Add)+len(plan.Remove)+len(plan.Claims) == 0 {
			return plan
		}
		maps.Copy(in.Claims, plan.Claims)
		history = append(history, fmt.Sprint("add ", keysOf(plan.Add), " remove ", keysOf(plan.Remove), " claim ", len(plan.Claims)))

		// Removals go first here, as if every addition had failed.
		wasServing, taken := serving(), slots(members)
		for _, step := range plan.Remove {
			node := in.Nodes[step.InstanceID]
			mayExclude := in.Pool.Role == lb.Inbound && !facts.SuppliesSNAT && !in.Pool.IgnoreExcludeLabel
			if node.Exempt || !in.Gone[step.InstanceID] && (!mayExclude || !node.Excluded && !step.Member.Template) {
				t.Fatalf("removes %s, which is neither gone nor excluded", step)
			}
			delete(members, step.Member.Key)
			delete(in.Claims, step.Member.Key)
		}
		if wasServing && !serving() {
			t.Fatalf("removing %v leaves no running member", keysOf(plan.Remove))
		}
		for _, step := range plan.Add {
			if !cluster.Matches(step.Member.Instance) || members[step.Member.Key] {
				t.Fatalf("adds %s, a stranger or a member", step)
			}
			if !step.Member.Template {
				if taken++; facts.Capacity > 0 && taken > facts.Capacity {
					t.Fatalf("adding %s exceeds the capacity", step)
				}
				if in.Claims[step.Member.Key].InstanceID != step.InstanceID {
					t.Fatalf("adds %s without a claim", step)
				}
			}
			members[step.Member.Key] = true
		}
	}
	t.Fatalf("the plans do not converge: %q", history)
	return lb.Plan{}
}

func slots(members map[string]bool) (taken int) {
	for _, member := range membersOf(slices.Collect(maps.Keys(members))...) {
		if !member.Template {
			taken++
		}
	}
	return taken
}

// checkComplete holds the final pool against the rules, which allow a
// difference only where the plan explains it.
func checkComplete(t *rapid.T, in lb.Input, plan lb.Plan, facts providers.PoolFacts, members map[string]bool) {
	noticed := func(reason lb.Reason) bool { return slices.Contains(reasonsOf(plan.Notices), reason) }
	outbound := in.Pool.Role == lb.Outbound || facts.SuppliesSNAT
	for _, instance := range in.Instances {
		if !cluster.Matches(instance) || instance.State == providers.Deleting {
			continue
		}
		node, member := in.Nodes[instance.ID], members[instance.Interfaces[0].IP.String()]
		wanted := outbound || in.Pool.IgnoreExcludeLabel || !node.Excluded
		heldOut := !outbound && slices.ContainsFunc(plan.Notices, func(n lb.Notice) bool { return n.Reason == lb.HeldOut && n.InstanceID == instance.ID })
		full := facts.Capacity > 0 && slots(members) >= facts.Capacity && noticed(lb.Shortfall)
		if wanted && !member && !heldOut && !full {
			t.Fatalf("%s is missing for no reason", instance.ID)
		}
		if !wanted && member && !node.Exempt && !noticed(lb.WouldEmpty) {
			t.Fatalf("%s is excluded, but stays for no reason", instance.ID)
		}
	}
	for key, claim := range in.Claims {
		if members[key] && in.Gone[claim.InstanceID] && !in.Nodes[claim.InstanceID].Exempt {
			t.Fatalf("%s is gone, but stays", claim.InstanceID)
		}
	}
}
