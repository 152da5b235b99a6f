package csr_test

import (
	"context"
	"fmt"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cloudhook-dev/cloudhook/ccm/csr"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/test/kubesim"
	"github.com/cloudhook-dev/cloudhook/test/tinycloud"
)

func ExampleReviewer() {
	client := fake.NewClientset()
	nodes := informers.NewSharedInformerFactory(client, 0).Core().V1().Nodes().Lister()
	inv := inventory.New(tinycloud.New("worker-1"), inventory.Options{})
	reviewer := csr.NewReviewer(client, "kube-system", inv, nodes, csr.Options{})

	for _, name := range []string{"worker-1", "worker-2"} {
		review := reviewer.Review(context.Background(), kubesim.ClientRequest(name))
		fmt.Printf("%s: %s\n", review.Reason, review.Message)
	}
	// Output:
	// Approvable: the name fits only instance worker-1, which runs and may join
	// NoInstance: no instance goes by the name worker-2
}
