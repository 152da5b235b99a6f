// Package workload is the view of Deployments and StatefulSets that the spread
// controller and doctor share.
package workload

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Annotation is how a workload opts in to being spread.
const Annotation = "cloudhook.dev/spread"

// Name identifies a workload.
type Name struct{ Kind, Namespace, Name string }

func (n Name) String() string { return n.Kind + "/" + n.Namespace + "/" + n.Name }

// OwnerOf names the Deployment or StatefulSet that the pod is a replica of.
func OwnerOf(pod *v1.Pod) (_ Name, owned bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		return Name{}, false
	case owner.Kind == "StatefulSet":
		return Name{owner.Kind, pod.Namespace, owner.Name}, true
	case owner.Kind == "ReplicaSet":
		// A Deployment names its ReplicaSets after itself and the template's hash.
		name, owned := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
		return Name{"Deployment", pod.Namespace, name}, owned
	}
	return Name{}, false
}

// Workload is what matters about a Deployment or StatefulSet for its spread.
type Workload struct {
	Name Name
	// OptedIn is true if it carries [Annotation].
	OptedIn bool

	UID      types.UID
	Replicas int
	Selector *metav1.LabelSelector
	// Placement holds only those fields of the pod template that choose nodes.
	Placement v1.PodSpec
	// RolledOut is true if every replica is of the latest template and available.
	RolledOut bool
}

// FromDeployment reads a Deployment.
func FromDeployment(d *appsv1.Deployment) Workload {
	want, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	w := newWorkload("Deployment", &d.ObjectMeta, want, d.Spec.Selector, &d.Spec.Template.Spec)
	w.RolledOut = !d.Spec.Paused && d.DeletionTimestamp == nil && status.ObservedGeneration >= d.Generation &&
		status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
	return w
}

// FromStatefulSet reads a StatefulSet.
func FromStatefulSet(s *appsv1.StatefulSet) Workload {
	want, status := ptr.Deref(s.Spec.Replicas, 1), s.Status
	w := newWorkload("StatefulSet", &s.ObjectMeta, want, s.Spec.Selector, &s.Spec.Template.Spec)
	w.RolledOut = s.DeletionTimestamp == nil && status.ObservedGeneration >= s.Generation &&
		status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
	return w
}

func newWorkload(kind string, meta *metav1.ObjectMeta, replicas int32, selector *metav1.LabelSelector, pod *v1.PodSpec) Workload {
	return Workload{
		Name:      Name{kind, meta.Namespace, meta.Name},
		OptedIn:   OptedIn(meta),
		UID:       meta.UID,
		Replicas:  int(replicas),
		Selector:  selector,
		Placement: v1.PodSpec{NodeName: pod.NodeName, NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Tolerations: pod.Tolerations},
	}
}

// OptedIn reports whether the object's [Annotation] is true.
func OptedIn(meta metav1.Object) bool {
	wanted, err := strconv.ParseBool(meta.GetAnnotations()[Annotation])
	return err == nil && wanted
}

// Reference is the object of an Event about the workload.
func (w Workload) Reference() *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "apps/v1", Kind: w.Name.Kind, Namespace: w.Name.Namespace, Name: w.Name.Name, UID: w.UID}
}

// Stack describes replicas that would all be lost at once.
type Stack struct {
	// Node is set if they share a node; otherwise they share Zone.
	Node, Zone string
	// Alternative is a node elsewhere that the workload may run on.
	Alternative string
}

// Stacked reports whether all replicas share a node or a zone although the
// workload may run elsewhere. hosts holds the Node of each replica.
func (w Workload) Stacked(hosts, nodes []*v1.Node) (_ Stack, stacked bool) {
	affinity := w.Placement.Affinity
	drawnTogether := affinity != nil && affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	// A single replica has two pods during a rollout.
	if w.Replicas < 2 || len(hosts) < w.Replicas || drawnTogether {
		return Stack{}, false
	}
	stack := Stack{Node: hosts[0].Name, Zone: zoneOf(hosts[0])}
	for _, host := range hosts[1:] {
		if host.Name != stack.Node {
			stack.Node = ""
		}
		if zoneOf(host) != stack.Zone {
			stack.Zone = ""
		}
	}
	if stack == (Stack{}) {
		return stack, false
	}
	admits := Admission(&w.Placement)
	for _, node := range nodes {
		elsewhere := node.Name != stack.Node
		if stack.Node == "" {
			zone := zoneOf(node)
			elsewhere = zone != "" && zone != stack.Zone
		}
		if elsewhere && admits(node) {
			stack.Alternative = node.Name
			return stack, true
		}
	}
	return Stack{}, false
}

func zoneOf(node *v1.Node) string { return node.Labels[v1.LabelTopologyZone] }
