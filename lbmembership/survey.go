package lbmembership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	// shortList is a number of instances that is about as quick to list as one.
	shortList = 100
	// maxLookups is how many instances one pass reads one by one.
	maxLookups = 8
	// lookupTimeout keeps one instance that hangs from holding up the pass.
	lookupTimeout = 1500 * time.Millisecond
	longestLookup = 5 * time.Minute
)

// survey finds the instances for one pool's passes: from the list, and by ID
// for Nodes that the list does not have yet.
type survey struct {
	source
	// since is the earliest time at which the next list should have been begun.
	// The inventory may give an older one to spare its budget, unless we insist.
	since  time.Time
	insist bool
	// insisted is when we last did: no later list is older than that.
	insisted time.Time
	scope    string
	// relisted is true once new Nodes have caused a list since the last poll.
	relisted bool
	lookups  map[nodeKey]backoff
}

type nodeKey struct{ name, providerID string }

func keyOf(node Node) nodeKey { return nodeKey{node.Name, node.ProviderID} }

// read fills in the input's instances, scope and Nodes, and returns the Nodes
// that it found no instance for.
func (s *survey) read(ctx context.Context, in *Input, nodes []Node) (unmatched []Node, err error) {
	if in.Scope, err = s.Scope(ctx); err != nil {
		return nil, err
	}
	// A list from other credentials must not be claimed under this scope.
	if in.Scope != s.scope {
		s.insist, s.scope = true, in.Scope
	}
	if unmatched, err = s.list(ctx, in, nodes); err != nil {
		return nil, err
	}
	if !s.relisted && s.worthAList(len(in.Instances), unmatched) {
		s.since, s.relisted = time.Now().Add(-listSlack), true
		if unmatched, err = s.list(ctx, in, nodes); err != nil {
			return nil, err
		}
	}
	if found := s.lookUp(ctx, in.Instances, unmatched); len(found) > 0 {
		in.Instances = slices.Concat(in.Instances, found)
		in.Nodes, unmatched = MatchNodes(s.Cloud(), in.Instances, nodes)
	}
	if err := checkScope(ctx, s, in.Scope); err != nil {
		s.scope = ""
		return nil, fmt.Errorf("discard the list of instances: %w", err)
	}
	return unmatched, nil
}

func (s *survey) list(ctx context.Context, in *Input, nodes []Node) (unmatched []Node, err error) {
	began := time.Now()
	maxAge := began.Sub(s.since)
	if s.insist {
		maxAge = 0
	}
	if in.Instances, err = s.All(ctx, maxAge); err != nil {
		return nil, err
	}
	if s.insist {
		s.insist, s.insisted = false, began
	}
	if nodes != nil {
		in.Nodes, unmatched = MatchNodes(s.Cloud(), in.Instances, nodes)
	}
	return unmatched, nil
}

// worthAList reports whether new Nodes call for a list, which also finds the
// instances that were launched with theirs and lets them share a write.
func (s *survey) worthAList(listed int, unmatched []Node) bool {
	fresh := 0
	for _, node := range unmatched {
		if _, seen := s.lookups[keyOf(node)]; !seen {
			if fresh++; listed <= shortList || fresh > maxLookups || node.ProviderID == "" {
				return true
			}
		}
	}
	return false
}

// lookUp reads the instances of a few unmatched Nodes, the newest Nodes first.
// Failures are not reported: the list is what a pass relies on.
func (s *survey) lookUp(ctx context.Context, listed []*providers.Instance, unmatched []Node) []*providers.Instance {
	lookups := make(map[nodeKey]backoff, len(unmatched))
	var due []nodeKey
	for _, node := range unmatched {
		key := keyOf(node)
		lookup, seen := s.lookups[key]
		if _, err := s.Cloud().ParseProviderID(node.ProviderID); err == nil && lookup.due() {
			due = append(due, key)
		}
		if seen {
			// It has had its turn as a newcomer, whether or not it was asked for.
			lookup.tries = max(lookup.tries, 1)
		}
		lookups[key] = lookup
	}
	s.lookups = lookups
	slices.SortStableFunc(due, func(a, b nodeKey) int { return cmp.Compare(lookups[a].tries, lookups[b].tries) })
	due = due[:min(len(due), maxLookups)]

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	answers := make([]*providers.Instance, len(due))
	var wg sync.WaitGroup
	for i, key := range due {
		askCtx := ctx
		if lookups[key].tries == 0 {
			askCtx = providers.Urgent(ctx)
		}
		lookups[key] = lookups[key].next(longestLookup)
		wg.Go(func() {
			if instance, err := s.Get(askCtx, key.providerID, time.Since(s.since)); err == nil {
				answers[i] = instance
			}
		})
	}
	wg.Wait()

	var found []*providers.Instance
	for _, answer := range answers {
		same := func(other *providers.Instance) bool { return other.ID == answer.ID }
		if answer != nil && !slices.ContainsFunc(listed, same) && !slices.ContainsFunc(found, same) {
			found = append(found, answer)
		}
	}
	return found
}
