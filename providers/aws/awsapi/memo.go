package awsapi

import (
	"maps"
	"sync"
	"time"
)

// memo remembers slow-changing facts. Its zero value is ready to use.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]memoEntry[V]
	sweepAt int
}

type memoEntry[V any] struct {
	value   V
	expires time.Time
}

// get also returns a value that is no longer fresh, to bridge a failed read.
func (m *memo[K, V]) get(key K) (value V, fresh bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry := m.entries[key]
	return entry.value, time.Now().Before(entry.expires)
}

func (m *memo[K, V]) put(key K, value V, life time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.entries == nil {
		m.entries = map[K]memoEntry[V]{}
	}
	if len(m.entries) >= m.sweepAt {
		maps.DeleteFunc(m.entries, func(_ K, entry memoEntry[V]) bool { return now.Sub(entry.expires) > time.Hour })
		m.sweepAt = 2*len(m.entries) + 64
	}
	m.entries[key] = memoEntry[V]{value, now.Add(life)}
}
