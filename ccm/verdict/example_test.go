package verdict_test

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/ccm/verdict"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/tinycloud"
)

func Example() {
	cloud := tinycloud.New("running")
	cloud.Set("terminated", providers.Deleted)
	nodes := informers.NewSharedInformerFactory(fake.NewClientset(), 0).Core().V1().Nodes().Lister()
	judge := verdict.NewJudge(inventory.New(cloud, inventory.Options{}), nodes)

	for _, providerID := range []string{"tiny://running", "tiny://terminated", "tiny://never-seen", "gce://elsewhere"} {
		v := judge.Confirm(context.Background(), &v1.Node{Spec: v1.NodeSpec{ProviderID: providerID}})
		fmt.Println(providerID, v.Answer, v.Reason)
	}
	// Output:
	// tiny://running Exists FoundByID
	// tiny://terminated Gone Deleted
	// tiny://never-seen Unknown NoWitness
	// gce://elsewhere NotOurs OtherProvider
}
