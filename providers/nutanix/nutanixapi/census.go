package nutanixapi

import (
	"cmp"
	"maps"
	"sync"
	"time"
)

// verdictMaxAge is how long one list answers searches. The read by ID before
// each search is always fresh.
const verdictMaxAge = 10 * time.Second

// census remembers which extId each key last led to. It holds no instances.
type census struct {
	mu        sync.Mutex
	sightings map[string]sighting
	// rounds counts the lists that have begun.
	rounds int
	begun  time.Time
	// scope and completed describe the last complete list.
	scope             string
	completed, failed time.Time
}

type sighting struct {
	extID string
	round int
}

func (c *census) extID(key string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sightings[key].extID
}

func (c *census) begin() (round int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rounds, c.begun = c.rounds+1, time.Now()
	return c.rounds
}

func (c *census) sinceLastList() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.begun)
}

// sighted notes a VM that was read by key, without overruling a list's choice
// for its other keys.
func (c *census) sighted(key string, v *vm) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.note(key, v.extID, c.rounds)
	for _, other := range v.keys() {
		c.note(other, cmp.Or(c.sightings[other].extID, v.extID), c.rounds)
	}
}

func (c *census) note(key, extID string, round int) {
	if c.sightings == nil {
		c.sightings = map[string]sighting{}
	}
	if round >= c.sightings[key].round {
		c.sightings[key] = sighting{extID, round}
	}
}

// record takes a list's result. Only a complete list forgets keys, and only
// those last seen before it began.
func (c *census) record(round int, scope string, byKey map[string]*vm, complete bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, v := range byKey {
		c.note(key, v.extID, round)
	}
	if complete {
		maps.DeleteFunc(c.sightings, func(_ string, s sighting) bool { return s.round < round })
		c.scope, c.completed, c.failed = scope, time.Now(), time.Time{}
	}
}

func (c *census) searchFailed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failed = time.Now()
}

// recentVerdict reports whether a list of a moment ago settles a search: with no
// error if no VM claimed the key then and none has been seen to since.
func (c *census) recentVerdict(key, scope string) (settled bool, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, seen := c.sightings[key]; !seen && c.scope == scope && time.Since(c.completed) < verdictMaxAge {
		return true, nil
	}
	if time.Since(c.failed) < verdictMaxAge {
		return true, errIncompleteSearch
	}
	return false, nil
}
