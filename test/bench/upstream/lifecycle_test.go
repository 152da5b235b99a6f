//go:build bench

package upstream

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/controllers/nodelifecycle"

	"github.com/cloudhook-dev/cloudhook/ccm/verdict"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/awssim"
)

const (
	nodeCount    = 1000
	stoppedCount = 10
	latency      = 50 * time.Millisecond

	wantFewerCalls = 500
	wantLessTime   = 200
)

// BenchmarkLifecyclePass times one pass of Kubernetes' node lifecycle controller
// over NotReady nodes. Both providers have logged in, and neither has anything
// fresh to answer from. Upstream's pass takes about five minutes.
func BenchmarkLifecyclePass(b *testing.B) {
	simulator, client := awssim.New(), fake.NewClientset()
	nodes := informers.NewSharedInformerFactory(client, 0).Core().V1().Nodes()
	var first *v1.Node
	for i := range nodeCount {
		machine := simulator.Fleet().Launch(cloudsim.Spec{Zone: i % 3})
		node := notReadyNode(machine.NodeName, machine.ProviderID)
		if i == 0 {
			first = node
		} else if i <= stoppedCount {
			simulator.Fleet().Stop(machine.ID)
			node.Spec.Taints = []v1.Taint{*nodelifecycle.ShutdownTaint}
		}
		must(b, client.Tracker().Add(node))
		must(b, nodes.Informer().GetStore().Add(node))
	}
	configFile := serve(b, simulator)
	simulator.Wire().SetLatency(latency)

	pass := func(name string, instances cloudprovider.InstancesV2) (calls, seconds float64) {
		_, err := instances.InstanceMetadata(b.Context(), first)
		must(b, err)
		time.Sleep(verdict.Freshness + time.Second)

		answers := &tally{InstancesV2: instances, b: b}
		controller, err := nodelifecycle.NewCloudNodeLifecycleController(nodes, client, onlyInstances{instances: answers}, time.Minute, 1)
		must(b, err)
		simulator.Wire().Reset()
		start := time.Now()
		controller.MonitorNodes(b.Context())
		calls, seconds = float64(simulator.Wire().Counts().Total), time.Since(start).Seconds()

		if running, stopped := answers.running.Load(), answers.stopped.Load(); running != nodeCount-stoppedCount || stopped != stoppedCount {
			b.Fatalf("%s found %d running and %d stopped, want %d and %d", name, running, stopped, nodeCount-stoppedCount, stoppedCount)
		}
		b.Logf("%s: %.0f calls in %.2f s", name, calls, seconds)
		return calls, seconds
	}
	for b.Loop() {
		ourCalls, ourSeconds := pass("cloudhook", newOurs(b, configFile, nodes.Lister()))
		theirCalls, theirSeconds := pass("upstream", newUpstream(b, configFile))
		fewerCalls, lessTime := theirCalls/ourCalls, theirSeconds/ourSeconds
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(fewerCalls, "x-fewer-calls")
		b.ReportMetric(lessTime, "x-less-time")
		if ourCalls == 0 {
			b.Error("cloudhook answered from a stale snapshot")
		}
		if fewerCalls < wantFewerCalls || lessTime < wantLessTime {
			b.Errorf("%.0f times fewer calls and %.0f times less time, want at least %d and %d", fewerCalls, lessTime, wantFewerCalls, wantLessTime)
		}
	}
}

// tally counts answers, because the controller only logs the errors.
type tally struct {
	cloudprovider.InstancesV2
	b                *testing.B
	running, stopped atomic.Int32
}

func (t *tally) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	exists, err := t.InstancesV2.InstanceExists(ctx, node)
	if err != nil || !exists {
		t.b.Errorf("InstanceExists(%s) = %t, %v", node.Name, exists, err)
	}
	return true, err
}

func (t *tally) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	stopped, err := t.InstancesV2.InstanceShutdown(ctx, node)
	switch {
	case err != nil:
		t.b.Errorf("InstanceShutdown(%s): %v", node.Name, err)
	case stopped:
		t.stopped.Add(1)
	default:
		t.running.Add(1)
	}
	return stopped, err
}

// onlyInstances is as much of a cloud as the lifecycle controller uses.
type onlyInstances struct {
	cloudprovider.Interface
	instances cloudprovider.InstancesV2
}

func (onlyInstances) Instances() (cloudprovider.Instances, bool) { return nil, false }

func (c onlyInstances) InstancesV2() (cloudprovider.InstancesV2, bool) { return c.instances, true }
