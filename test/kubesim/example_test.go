package kubesim_test

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/kubesim"
)

// A deletion that was meant for one Node spares its namesake.
func Example() {
	ctx, nodes := context.Background(), kubesim.New().Client().CoreV1().Nodes()
	machine := cloudsim.NewFleet("openstack").Launch(cloudsim.Spec{})

	first, _ := nodes.Create(ctx, kubesim.NodeOf(machine), metav1.CreateOptions{})
	onlyFirst := *metav1.NewPreconditionDeleteOptions(string(first.UID))
	fmt.Println(nodes.Delete(ctx, first.Name, onlyFirst))

	namesake, _ := nodes.Create(ctx, kubesim.NodeOf(machine), metav1.CreateOptions{})
	fmt.Println(apierrors.IsConflict(nodes.Delete(ctx, namesake.Name, onlyFirst)))
	// Output:
	// <nil>
	// true
}
