package pools_test

import (
	"context"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/ccm/pools"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// forkBalancer notes the Nodes that it is given and does not itself exclude.
type forkBalancer struct {
	cloudprovider.LoadBalancer
	backends []string
}

func (f *forkBalancer) UpdateLoadBalancer(_ context.Context, _ string, _ *v1.Service, nodes []*v1.Node) error {
	f.backends = nil
	for _, node := range nodes {
		if seen := pools.NodeOf(node); !seen.Excluded && !seen.Leaving {
			f.backends = append(f.backends, node.Name)
		}
	}
	return nil
}

func (f *forkBalancer) EnsureLoadBalancer(ctx context.Context, cluster string, service *v1.Service, nodes []*v1.Node) (*v1.LoadBalancerStatus, error) {
	return &v1.LoadBalancerStatus{}, f.UpdateLoadBalancer(ctx, cluster, service, nodes)
}

func TestWrapperGivesBackDroppedNodesUntilTheirInstancesAreGone(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, c *cluster) {
		ctx := klog.NewContext(t.Context(), klog.Logger{})
		a, b, d, e := c.launch(), c.launch(), c.launch(), c.launch()
		kept, excluded, deleted := nodeFor(a), nodeFor(b, excludeLabel("")), nodeFor(d, scaledDown, deleting)
		foreign := nodeFor(cloudsim.Machine{NodeName: "edge", ProviderID: "k3s://edge"}, excludeLabel(""))
		oldName, newName := nodeFor(e), nodeFor(e, func(n *v1.Node) { n.Name, n.UID = "renamed", "renamed" })
		store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
		fork, public := &forkBalancer{}, &v1.Service{}
		wrapped := pools.KeepOutbound(fork, c.inventory(), corelisters.NewNodeLister(store), func(s *v1.Service) bool { return s == public })

		sync := func(when string, cached []any, given []*v1.Node, want ...*v1.Node) {
			t.Helper()
			c.wait(3 * time.Minute)
			if err := store.Replace(cached, ""); err != nil {
				t.Fatal(err)
			}
			if _, err := wrapped.EnsureLoadBalancer(ctx, "demo", public, given); err != nil {
				t.Fatal(err)
			}
			var names []string
			for _, node := range want {
				names = append(names, node.Name)
			}
			if slices.Sort(names); !slices.Equal(slices.Sorted(slices.Values(fork.backends)), names) {
				t.Errorf("%s: backends = %q, want %q", when, fork.backends, names)
			}
		}
		sync("at first", []any{kept, excluded, deleted, foreign, oldName}, []*v1.Node{kept, oldName}, kept, excluded, deleted, oldName)
		if !pools.NodeOf(excluded).Excluded {
			t.Error("the cache's Node was changed")
		}
		cached, given := []any{kept, excluded, newName}, []*v1.Node{kept, newName}
		sync("after a deletion and a renaming", cached, given, kept, excluded, deleted, newName)

		c.Wire().Inject(cloudsim.Always(cloudsim.ServerError))
		sync("while the cloud fails", cached, given, kept, excluded, deleted, newName)
		c.Wire().Inject(nil)
		c.MisdirectCredentials(true)
		c.ExpireTokens()
		sync("with wrong credentials", cached, given, kept, excluded, deleted, newName)
		c.MisdirectCredentials(false)
		c.ExpireTokens()
		sync("with the right ones again", cached, given, kept, excluded, deleted, newName)

		c.Fleet().Delete(b.ID)
		c.Fleet().Delete(d.ID)
		sync("once their instances are gone", cached, given, kept, newName)
		sync("from then on", cached, given, kept, newName)

		if err := wrapped.UpdateLoadBalancer(ctx, "demo", &v1.Service{}, given[:1]); err != nil || len(fork.backends) != 1 {
			t.Errorf("an inbound Service got %q, %v; want only what it was given", fork.backends, err)
		}
	})
}

func TestWrapperKeepsANodeThatIsDeletedBeforeAnyListSucceeds(t *testing.T) {
	onEveryCloud(t, func(t *testing.T, c *cluster) {
		ctx := klog.NewContext(t.Context(), klog.Logger{})
		live, dead := c.launch(), c.launch()
		fork := &forkBalancer{}
		wrapped := pools.KeepOutbound(fork, c.inventory(), corelisters.NewNodeLister(cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)), nil)
		sync := func(given ...*v1.Node) []string {
			c.wait(3 * time.Minute)
			if err := wrapped.UpdateLoadBalancer(ctx, "demo", &v1.Service{}, given); err != nil {
				t.Fatal(err)
			}
			return fork.backends
		}
		c.Wire().Inject(cloudsim.Always(cloudsim.ServerError))
		sync(nodeFor(live), nodeFor(dead))
		c.Fleet().Delete(dead.ID)
		if got := sync(); len(got) != 2 {
			t.Errorf("while the cloud fails, backends = %q, want both", got)
		}
		c.Wire().Inject(nil)
		if got := sync(); !slices.Equal(got, []string{live.NodeName}) {
			t.Errorf("once it answers, backends = %q, want %s", got, live.NodeName)
		}
	})
}
