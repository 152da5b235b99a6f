//go:build e2e

package rig

import (
	"errors"
	"flag"
	"testing"
	"time"
)

// Only a failing test waits this long.
var patience = flag.Duration("patience", 4*time.Minute, "how long a scenario waits for any one step")

const (
	firstPause   = 20 * time.Millisecond
	longestPause = 500 * time.Millisecond
)

// errHopeless ends a wait early.
var errHopeless = errors.New("waiting will not help")

// Eventually waits until check returns nil, or fails with its last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	started := time.Now()
	if err := poll(check); err != nil {
		t.Fatalf("gave up waiting until %s: %v", what, err)
	}
	t.Logf("%s (%.1f s)", what, time.Since(started).Seconds())
}

func poll(check func() error) error {
	deadline := time.Now().Add(*patience)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := check()
		if err == nil || errors.Is(err, errHopeless) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
