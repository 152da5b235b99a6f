// Package keylock lets one writer at a time work on a cloud resource.
package keylock

import (
	"context"
	"sync"
)

// Locks has a lock for each key. The zero value is ready to use.
type Locks struct {
	// held maps a key to a channel that is closed on its release.
	held sync.Map
}

// Lock waits for the key to be free, or for the context to end.
func (l *Locks) Lock(ctx context.Context, key string) (unlock func(), _ error) {
	released := make(chan struct{})
	for {
		holder, taken := l.held.LoadOrStore(key, released)
		if !taken {
			return func() { l.held.Delete(key); close(released) }, nil
		}
		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
