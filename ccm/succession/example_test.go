package succession_test

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/ccm/succession"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/tinycloud"
)

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	cloud := tinycloud.New()
	cloud.Set("worker-1", providers.Deleted)
	client := fake.NewClientset(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}, Spec: v1.NodeSpec{ProviderID: "tiny://worker-1"}})
	factory, events := informers.NewSharedInformerFactory(client, 0), record.NewFakeRecorder(10)

	env := controller.Env{Client: client, Informers: factory, Recorder: events, Mode: func() controller.Mode { return controller.On }}
	retirer, err := succession.New(env, inventory.New(cloud, inventory.Options{}), succession.Options{})
	if err != nil {
		panic(err)
	}
	factory.Start(ctx.Done())
	go retirer.Run(ctx)

	for range 3 {
		fmt.Println(<-events.Events)
	}
	// Output:
	// Normal RetirementStarted Keeping new pods off: the cloud reports instance "tiny://worker-1" as deleted. To stop this, annotate the Node cloudhook.dev/exempt=true
	// Normal MarkedOutOfService Marked out of service, so that its volumes are released at once
	// Normal NodeRetired Deleted the Node: the cloud reports instance "tiny://worker-1" as deleted
}
