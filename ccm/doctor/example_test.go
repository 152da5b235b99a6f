package doctor_test

import (
	"context"
	"log"
	"os"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cloudhook-dev/cloudhook/ccm/doctor"
)

func ExampleExamine() {
	client := fake.NewSimpleClientset(&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0"},
		Spec:       v1.PodSpec{NodeName: "worker-1"},
	})

	// Options.Cloud would add the checks against the cloud.
	report, err := doctor.Examine(context.Background(), client, doctor.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := report.WriteText(os.Stdout, doctor.Style{Compact: true, Width: 130}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// warning PodsLeftBehind Node/worker-1
	//   The Node is deleted, but it still has 1 pod: shop/db-0.
	//   Fix: Once the machine is surely off, remove them: kubectl delete pods -A --force --field-selector spec.nodeName=worker-1
}
