package keylock_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers/internal/keylock"
)

func TestOnlyTheSameKeyWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks keylock.Locks
		start := time.Now()
		lock := func(key string, want time.Duration) func() {
			unlock, err := locks.Lock(t.Context(), key)
			if err != nil || time.Since(start) != want {
				t.Fatalf("Lock(%q) = %v after %s, want it after %s", key, err, time.Since(start), want)
			}
			return unlock
		}
		time.AfterFunc(time.Minute, lock("a", 0))
		lock("b", 0)

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := locks.Lock(impatient, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Lock under a deadline = %v", err)
		}
		lock("a", time.Minute)
	})
}
