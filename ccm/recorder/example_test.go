package recorder_test

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/ccm/recorder"
	"github.com/cloudhook-dev/cloudhook/ccm/verdict"
	"github.com/cloudhook-dev/cloudhook/test/tinycloud"
)

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}, Spec: v1.NodeSpec{ProviderID: "tiny://vm-7"}})
	changes, err := client.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{})
	if err != nil {
		panic(err)
	}

	factory := informers.NewSharedInformerFactory(client, 0)
	env := controller.Env{Client: client, Informers: factory, Mode: func() controller.Mode { return controller.On }}
	records, err := recorder.New(env, inventory.New(tinycloud.New("vm-7"), inventory.Options{}))
	if err != nil {
		panic(err)
	}
	factory.Start(ctx.Done())
	go records.Run(ctx)

	for change := range changes.ResultChan() {
		if record := verdict.RecordOf(change.Object.(*v1.Node)); record.InstanceID != "" {
			fmt.Println("recorded", record.InstanceID)
			break
		}
	}
	// Output: recorded vm-7
}
