package pools_test

import (
	"context"
	"fmt"
	"log"
	"os"

	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/ccm/pools"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/clouds"
)

func ExampleKeepOutbound() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	simulator := clouds.NewSimulator("azure")
	cloud, err := clouds.Connect(ctx, simulator, dir)
	if err != nil {
		log.Fatal(err)
	}
	// kubeadm's label makes the service controller drop the control plane.
	master := nodeFor(simulator.Fleet().Launch(cloudsim.Spec{Name: "master-0"}), excludeLabel(""))
	worker := nodeFor(simulator.Fleet().Launch(cloudsim.Spec{Name: "worker-0"}))
	nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	if err := nodes.Replace([]any{master, worker}, ""); err != nil {
		log.Fatal(err)
	}

	// A fork returns this from its cloudprovider.Interface's LoadBalancer method.
	fork := &forkBalancer{}
	balancer := pools.KeepOutbound(fork, inventory.New(cloud, inventory.Options{}), corelisters.NewNodeLister(nodes), nil)

	if err := balancer.UpdateLoadBalancer(ctx, "demo", &v1.Service{}, []*v1.Node{worker}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(fork.backends)
	// Output: [worker-0 master-0]
}
