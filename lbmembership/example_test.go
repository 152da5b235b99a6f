package lbmembership_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/lbmembership"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// A pool is previewed and then filled, before its instance has any Node.
func Example() {
	ctx := context.Background()
	var cloud providers.Cloud = newToyCloud(machine("vm-1", "10.0.0.4")) // such as azureapi.New's
	inv := inventory.New(cloud, inventory.Options{})
	cluster := providers.Selector{Tags: map[string]string{"cluster": "ours"}}
	pool := lbmembership.Pool{ID: "pool", Role: lbmembership.Outbound}

	plan, err := lbmembership.Preview(ctx, inv, cluster, pool, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("missing:", plan.Add)

	reconciler, err := lbmembership.NewReconciler(inv, lbmembership.Options{
		Pools:    []lbmembership.Pool{pool},
		Cluster:  cluster,
		OnNotice: func(_ lbmembership.Pool, notice lbmembership.Notice) { fmt.Println(notice.Message) },
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := reconciler.Once(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// missing: [10.0.0.4 of instance vm-1]
	// added 10.0.0.4 of instance vm-1: the instance belongs in the pool
}
