package lbmembership

import (
	"context"
	"fmt"
	"maps"
	"time"
)

const (
	storeTimeout = 5 * time.Second
	// storePatience is how long outbound members wait for a store that fails.
	// After that, a node with no way out is worse than a forgotten address.
	storePatience = 30 * time.Second
	// forgetAfter is how long a claim outlasts its member, so that one bad read
	// of the pool does not make us forget that the member is ours.
	forgetAfter = 2 * time.Minute
)

// ledger is one pool's claims, and their copy in the store if there is one.
type ledger struct {
	store Store
	pool  Pool

	claims        map[string]Claim
	absentSince   map[string]time.Time
	loaded, dirty bool
	failingSince  time.Time
}

func (l *ledger) load(ctx context.Context) error {
	if l.loaded || l.store == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	saved, err := l.store.Load(ctx, l.pool)
	if err != nil {
		return l.failed(fmt.Errorf("load the record of its members: %w", err))
	}
	for key, claim := range saved {
		if newer, known := l.claims[key]; !known || newer.InstanceID == claim.InstanceID {
			l.claims[key] = claim
		}
	}
	l.loaded, l.failingSince = true, time.Time{}
	return nil
}

// record takes over what the plan says about claims.
func (l *ledger) record(plan Plan, writing map[string]bool) {
	maps.Copy(l.claims, plan.Claims)
	l.dirty = l.dirty || len(plan.Claims) > 0
	for _, key := range plan.Disowned {
		l.forget(key)
	}
	absentSince := make(map[string]time.Time, len(plan.Absent))
	for _, key := range plan.Absent {
		switch since, known := l.absentSince[key]; {
		case !known || writing[key]:
			absentSince[key] = time.Now()
		case time.Since(since) < forgetAfter:
			absentSince[key] = since
		default:
			l.forget(key)
		}
	}
	l.absentSince = absentSince
}

// written notes a write that succeeded.
func (l *ledger) written(w write, role Role) {
	if w.remove {
		l.forget(w.Member.Key)
	} else if claim, claimed := l.claims[w.Member.Key]; claimed && role == Inbound && !claim.Joined && claim.InstanceID == w.InstanceID {
		claim.Joined = true
		l.claims[w.Member.Key], l.dirty = claim, true
	}
}

func (l *ledger) forget(key string) {
	if _, claimed := l.claims[key]; claimed {
		delete(l.claims, key)
		l.dirty = true
	}
}

// save never overwrites a record that could not be loaded.
func (l *ledger) save(ctx context.Context) error {
	if !l.loaded || !l.dirty {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := l.store.Save(ctx, l.pool, l.claims); err != nil {
		return l.failed(fmt.Errorf("save the record of its members: %w", err))
	}
	l.dirty, l.failingSince = false, time.Time{}
	return nil
}

func (l *ledger) failed(err error) error {
	if l.failingSince.IsZero() {
		l.failingSince = time.Now()
	}
	return err
}

// allowsAdding reports whether members may be added as the store stands.
func (l *ledger) allowsAdding(role Role) bool {
	return l.failingSince.IsZero() || role == Outbound && time.Since(l.failingSince) >= storePatience
}
