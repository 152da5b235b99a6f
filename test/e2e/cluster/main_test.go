//go:build e2e

// Package cluster holds the scenarios that run on real clusters, one file a topic.
package cluster

import (
	"testing"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim/clouds"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// onEveryCloud runs a scenario once for each cloud, all in parallel.
func onEveryCloud(t *testing.T, scenario func(t *testing.T, cloud string)) {
	t.Parallel()
	for _, cloud := range clouds.Names {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			scenario(t, cloud)
		})
	}
}
