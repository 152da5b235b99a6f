// Package soak runs all controllers together, through the real providers, over
// seeded histories of launches, losses and faults, and holds them to their
// promises throughout.
//
// A seed fixes the history and the dice for its faults. Goroutines still
// interleave freely, so repeat a failing seed with -count.
package soak

import (
	"flag"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim/clouds"
)

var (
	firstSeed = flag.Int("seed", 1, "the first history's seed")
	count     = flag.Int("histories", 80, "how many histories to run; the seed picks each one's cloud")
	logs      = flag.Bool("logs", false, "print the controllers' logs")
)

func TestHistories(t *testing.T) {
	if !*logs {
		klog.SetLogger(logr.Discard())
	}
	// Unlike t.Parallel, this takes seeds in order and lets -failfast stop early.
	var running errgroup.Group
	running.SetLimit(runtime.GOMAXPROCS(0))
	for seed := *firstSeed; seed < *firstSeed+*count; seed++ {
		cloud := clouds.Names[seed%len(clouds.Names)]
		running.Go(func() error {
			t.Run(fmt.Sprintf("%s/%d", cloud, seed), func(t *testing.T) { runHistory(t, cloud, seed) })
			return nil
		})
	}
	_ = running.Wait()
}

func runHistory(t *testing.T, cloud string, seed int) {
	history := histories.Example(seed)
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, cloud, history)
		defer w.end(seed)
		w.play(history)
		w.settle()
	})
}
