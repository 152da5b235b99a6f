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
	// longestLookup is the longest pause between reads of an instance that was
	// not found, and longestSighting of one that was.
	longestLookup   = 5 * time.Minute
	longestSighting = time.Minute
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
	lookups  map[nodeKey]lookup
}

// lookup is the latest read by ID for one Node.
type lookup struct {
	backoff
	// instance is nil if the read failed. It counts until the next is due.
	instance *providers.Instance
}

type nodeKey struct{ name, providerID string }

func keyOf(node Node) nodeKey { return nodeKey{node.Name, node.ProviderID} }

// read fills in the input's instances, scope and Nodes, and returns the Nodes
// that it found no instance for.
func (s *survey) read(ctx context.Context, in *Input, nodes []Node) (unmatched []Node, err error) {
	if in.Scope, err = s.Scope(ctx); err != nil {
		return nil, err
	}
	// What other credentials read must not be claimed under this scope.
	if in.Scope != s.scope {
		s.insist, s.scope, s.lookups = true, in.Scope, nil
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

// lookUp returns the instances of unmatched Nodes, as far as they are known. It
// reads a few that are due, the newest Nodes first.
func (s *survey) lookUp(ctx context.Context, listed []*providers.Instance, unmatched []Node) []*providers.Instance {
	lookups := make(map[nodeKey]lookup, len(unmatched))
	var due []nodeKey
	for _, node := range unmatched {
		key := keyOf(node)
		latest, seen := s.lookups[key]
		if _, err := s.Cloud().ParseProviderID(node.ProviderID); err == nil && latest.due() {
			due, latest.instance = append(due, key), nil
		}
		if seen {
			// It has had its turn as a newcomer, whether or not it was asked for.
			latest.tries = max(latest.tries, 1)
		}
		lookups[key] = latest
	}
	s.lookups = lookups
	slices.SortStableFunc(due, func(a, b nodeKey) int { return cmp.Compare(lookups[a].tries, lookups[b].tries) })
	s.readByID(ctx, due[:min(len(due), maxLookups)])

	var found []*providers.Instance
	for _, node := range unmatched {
		instance := lookups[keyOf(node)].instance
		same := func(other *providers.Instance) bool { return other.ID == instance.ID }
		if instance != nil && !slices.ContainsFunc(listed, same) && !slices.ContainsFunc(found, same) {
			found = append(found, instance)
		}
	}
	return found
}

// readByID reports no failure: the list is what a pass relies on.
func (s *survey) readByID(ctx context.Context, keys []nodeKey) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	// An answer from before we last insisted may come from other credentials.
	maxAge := min(time.Since(s.since), time.Since(s.insisted))
	answers := make([]lookup, len(keys))
	var wg sync.WaitGroup
	for i, key := range keys {
		askCtx, pause := ctx, s.lookups[key].backoff
		if pause.tries == 0 {
			askCtx = providers.Urgent(ctx)
		}
		wg.Go(func() {
			if instance, err := s.Get(askCtx, key.providerID, maxAge); err == nil {
				answers[i] = lookup{pause.next(longestSighting), instance}
			} else {
				answers[i] = lookup{backoff: pause.next(longestLookup)}
			}
		})
	}
	wg.Wait()
	for i, key := range keys {
		s.lookups[key] = answers[i]
	}
}
