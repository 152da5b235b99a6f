package controller_test

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
)

func ExampleIsExempt() {
	for _, value := range []string{"true", "yes", "false"} {
		node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{controller.ExemptAnnotation: value}}}
		fmt.Println(value, controller.IsExempt(node))
	}
	// Output:
	// true true
	// yes true
	// false false
}
