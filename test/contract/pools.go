package contract

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// Pools checks [providers.Pools].
func Pools(t *testing.T, setup Setup) {
	setup.run(t, []check{
		{"members come and go, and other members stay", addThenRemove},
		{"a change can be repeated", changesRepeat},
		{"a deleted instance's member can be removed by key", removeDeleted},
	}, []check{
		{"a member added since the read stays", concurrentMemberStays},
		{"a stopped instance stays a member", stoppedStays},
		{"a deleted instance does not block the others", oneBadMember},
		{"a write whose reply is lost is seen by the next read", lostReply},
		{"a refused write is reported for each member", refusedWrite},
	})
}

type poolUnderTest struct {
	Subject
	t    *testing.T
	id   string
	port int32
}

func newPool(t *testing.T, s Subject) poolUnderTest {
	id, port := s.CreatePool()
	return poolUnderTest{s, t, id, port}
}

func (p poolUnderTest) read() providers.Pool {
	p.t.Helper()
	pool, err := p.Cloud.(providers.Pools).ReadPool(p.t.Context(), p.id, p.port)
	if err != nil {
		p.t.Fatalf("ReadPool(%s): %v", p.id, err)
	}
	return pool
}

// members returns the machines' own members, without their group's template.
func (p poolUnderTest) members(machines ...Machine) []providers.Member {
	p.t.Helper()
	pool := p.read()
	var own []providers.Member
	for _, machine := range machines {
		members, err := pool.MembersFor(mustGet(p.t, p.Subject, machine))
		if err != nil {
			p.t.Fatalf("MembersFor(%s): %v", machine.ID, err)
		}
		own = append(own, slices.DeleteFunc(members, func(m providers.Member) bool { return m.Template })...)
	}
	return own
}

func (p poolUnderTest) apply(pool providers.Pool, change providers.Change) {
	p.t.Helper()
	for _, failure := range pool.Apply(p.t.Context(), change) {
		p.t.Errorf("Apply: %s: %v", failure.Member.Key, failure.Err)
	}
}

// expect holds both the cloud's own view and the provider's against machines.
func (p poolUnderTest) expect(machines ...Machine) {
	p.t.Helper()
	var ids []string
	for _, machine := range machines {
		ids = append(ids, machine.ID)
	}
	slices.Sort(ids)
	eventually(p.t, func() error {
		if got := slices.Sorted(slices.Values(p.PoolMembers(p.id))); !slices.Equal(got, ids) {
			return fmt.Errorf("the cloud has members %v, want %v", got, ids)
		}
		if got, want := keys(p.read().Facts().Members), keys(p.members(machines...)); !slices.Equal(got, want) {
			return fmt.Errorf("the provider reports members %v, want %v", got, want)
		}
		return nil
	})
}

func keys(members []providers.Member) []string {
	var sorted []string
	for _, member := range members {
		if !member.Template {
			sorted = append(sorted, member.Key)
		}
	}
	slices.Sort(sorted)
	return sorted
}

func byKey(members []providers.Member) []providers.Member {
	var bare []providers.Member
	for _, member := range members {
		bare = append(bare, providers.Member{Key: member.Key})
	}
	return bare
}

func addThenRemove(t *testing.T, s Subject) {
	p, a, b, other := newPool(t, s), s.Launch(), s.Launch(), s.Launch()
	p.expect()
	s.AddToPool(p.id, other)
	p.apply(p.read(), providers.Change{Add: p.members(a)})
	p.expect(a, other)
	p.apply(p.read(), providers.Change{Add: p.members(b), Remove: byKey(p.members(a))})
	p.expect(b, other)
}

func changesRepeat(t *testing.T, s Subject) {
	p, a, b := newPool(t, s), s.Launch(), s.Launch()
	for range 2 {
		p.apply(p.read(), providers.Change{Add: p.members(a, b)})
		p.expect(a, b)
	}
	for range 2 {
		p.apply(p.read(), providers.Change{Remove: byKey(p.members(a))})
		p.expect(b)
	}
}

func removeDeleted(t *testing.T, s Subject) {
	p, a, b := newPool(t, s), s.Launch(), s.Launch()
	p.apply(p.read(), providers.Change{Add: p.members(a, b)})
	leftover := byKey(p.members(a))
	s.Delete(a)
	awaitGone(t, s, a)
	p.apply(p.read(), providers.Change{Remove: leftover})
	p.expect(b)
}

func concurrentMemberStays(t *testing.T, s Subject) {
	p, a, other := newPool(t, s), s.Launch(), s.Launch()
	stale, members := p.read(), p.members(a)
	s.AddToPool(p.id, other)
	p.apply(stale, providers.Change{Add: members})
	p.expect(a, other)
}

func stoppedStays(t *testing.T, s Subject) {
	p, a := newPool(t, s), s.Launch()
	p.apply(p.read(), providers.Change{Add: p.members(a)})
	s.Stop(a)
	p.expect(a)
}

func oneBadMember(t *testing.T, s Subject) {
	p, a, bad, c := newPool(t, s), s.Launch(), s.Launch(), s.Launch()
	pool, members, badKeys := p.read(), p.members(a, bad, c), keys(p.members(bad))
	s.Delete(bad)
	for _, failure := range pool.Apply(t.Context(), providers.Change{Add: members}) {
		if !slices.Contains(badKeys, failure.Member.Key) {
			t.Errorf("%s failed with its neighbour: %v", failure.Member.Key, failure.Err)
		}
	}
	if got := s.PoolMembers(p.id); !slices.Contains(got, a.ID) || !slices.Contains(got, c.ID) {
		t.Errorf("members = %v, want %s and %s among them", got, a.ID, c.ID)
	}
}

func lostReply(t *testing.T, s Subject) {
	p, a := newPool(t, s), s.Launch()
	var struck atomic.Bool
	s.Simulator.Wire().Inject(func(call cloudsim.Call) cloudsim.Fault {
		if call.Write && !struck.Swap(true) {
			return cloudsim.LostReply
		}
		return cloudsim.NoFault
	})
	p.read().Apply(t.Context(), providers.Change{Add: p.members(a)})
	p.expect(a)
}

func refusedWrite(t *testing.T, s Subject) {
	p, a, b := newPool(t, s), s.Launch(), s.Launch()
	s.Simulator.Wire().Inject(func(call cloudsim.Call) cloudsim.Fault {
		if call.Write {
			return cloudsim.Denied
		}
		return cloudsim.NoFault
	})
	members := p.members(a, b)
	if failures := p.read().Apply(t.Context(), providers.Change{Add: members}); len(failures) != len(members) {
		t.Errorf("failures = %v, want one for each of %d members", failures, len(members))
	}
	p.expect()
}
