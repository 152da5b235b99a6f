package workload

import (
	v1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
)

// Admission returns the test of whether a node is open to a pod, going by the
// node alone: its readiness, cordon, taints and labels.
func Admission(spec *v1.PodSpec) func(*v1.Node) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&v1.Pod{Spec: *spec})
	return func(node *v1.Node) bool {
		if node.Spec.Unschedulable || node.DeletionTimestamp != nil || spec.NodeName != "" && spec.NodeName != node.Name {
			return false
		}
		matches, err := affinity.Match(node)
		return err == nil && matches && controller.IsReady(node) && Tolerates(spec, node)
	}
}

// Tolerates reports whether no taint of the node keeps the pod off it.
func Tolerates(spec *v1.PodSpec, node *v1.Node) bool {
	repels := func(taint *v1.Taint) bool { return taint.Effect != v1.TaintEffectPreferNoSchedule }
	// The API server stores Lt and Gt tolerations only where they are enabled.
	const comparisons = true
	_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, spec.Tolerations, repels, comparisons)
	return !repelled
}
