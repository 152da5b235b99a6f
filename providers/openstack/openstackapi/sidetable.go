package openstackapi

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

const sideTableLife = 10 * time.Minute

// sideTable caches names that rarely change.
type sideTable struct{ latest atomic.Pointer[tableRead] }

type tableRead struct {
	// values has "" for a key that was asked for and does not exist.
	values  map[string]string
	expires time.Time
}

// lookup returns a table that covers keys. It reads it anew for a key that it
// has not met, so that a new flavor never gives a Node the wrong label.
func (t *sideTable) lookup(ctx context.Context, keys []string, read func(context.Context) (map[string]string, error)) (map[string]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	old := t.latest.Load()
	covered := old != nil && !slices.ContainsFunc(keys, func(key string) bool {
		_, met := old.values[key]
		return !met
	})
	if covered && time.Now().Before(old.expires) {
		return old.values, nil
	}
	values, err := read(ctx)
	if err != nil {
		if covered {
			return old.values, nil
		}
		return nil, err
	}
	keep := func(key, value string) {
		if _, listed := values[key]; !listed {
			values[key] = value
		}
	}
	// Servers outlive their flavors, and should keep their labels.
	if old != nil {
		for key, value := range old.values {
			keep(key, value)
		}
	}
	for _, key := range keys {
		keep(key, "")
	}
	t.latest.Store(&tableRead{values, time.Now().Add(sideTableLife)})
	return values, nil
}
