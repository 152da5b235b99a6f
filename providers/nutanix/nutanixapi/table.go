package nutanixapi

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// tableRetry paces reloads after a failure, or for an ID that was not there.
const tableRetry = 30 * time.Second

// table caches a slow-changing collection that VMs refer to by ID.
type table[T any] struct {
	load   func(context.Context) (listing[T], error)
	maxAge time.Duration

	mu         sync.Mutex
	rows       map[string]T
	freshUntil time.Time
	// absent holds the IDs that loads did not bring, and when to look again.
	absent map[string]time.Time
}

// covering returns the rows, reloaded if they are old or lack one of the IDs.
// The map is never changed afterwards.
func (t *table[T]) covering(ctx context.Context, ids []string) (map[string]T, error) {
	now := time.Now()
	t.mu.Lock()
	rows, fresh := t.rows, now.Before(t.freshUntil)
	lacking := rows == nil || slices.ContainsFunc(ids, func(id string) bool {
		_, known := rows[id]
		return !known && id != "" && !now.Before(t.absent[id])
	})
	t.mu.Unlock()
	if fresh && !lacking {
		return rows, nil
	}

	loaded, err := t.load(ctx)
	if err != nil && lacking {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.freshUntil = now.Add(tableRetry)
		return rows, nil
	}
	// Old rows stay, since a list that misses one must not strip VMs of a category.
	rows = make(map[string]T, len(loaded.items))
	maps.Copy(rows, t.rows)
	maps.Copy(rows, loaded.items)
	t.rows, t.freshUntil = rows, now.Add(t.maxAge)
	if t.absent == nil {
		t.absent = map[string]time.Time{}
	}
	maps.DeleteFunc(t.absent, func(_ string, retry time.Time) bool { return retry.Before(now) })
	for _, id := range ids {
		if _, known := rows[id]; !known {
			t.absent[id] = now.Add(tableRetry)
		}
	}
	return rows, nil
}
