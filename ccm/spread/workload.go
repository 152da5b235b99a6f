package spread

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Annotation lets the controller evict the pods of a Deployment or StatefulSet
// on which it is "true".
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

	uid      types.UID
	replicas int
	selector *metav1.LabelSelector
	// placement holds only those fields of the pod template that choose nodes.
	placement v1.PodSpec
	// rolledOut is true if every replica is of the latest template and available.
	rolledOut bool
}

// FromDeployment reads a Deployment.
func FromDeployment(d *appsv1.Deployment) Workload {
	want, status := ptr.Deref(d.Spec.Replicas, 1), d.Status
	w := newWorkload("Deployment", &d.ObjectMeta, want, d.Spec.Selector, &d.Spec.Template.Spec)
	w.rolledOut = !d.Spec.Paused && d.DeletionTimestamp == nil && status.ObservedGeneration >= d.Generation &&
		status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
	return w
}

// FromStatefulSet reads a StatefulSet.
func FromStatefulSet(s *appsv1.StatefulSet) Workload {
	want, status := ptr.Deref(s.Spec.Replicas, 1), s.Status
	w := newWorkload("StatefulSet", &s.ObjectMeta, want, s.Spec.Selector, &s.Spec.Template.Spec)
	w.rolledOut = s.DeletionTimestamp == nil && status.ObservedGeneration >= s.Generation &&
		status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
	return w
}

func newWorkload(kind string, meta *metav1.ObjectMeta, replicas int32, selector *metav1.LabelSelector, pod *v1.PodSpec) Workload {
	return Workload{
		Name:      Name{kind, meta.Namespace, meta.Name},
		OptedIn:   optedIn(meta),
		uid:       meta.UID,
		replicas:  int(replicas),
		selector:  selector,
		placement: v1.PodSpec{NodeName: pod.NodeName, NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Tolerations: pod.Tolerations},
	}
}

func optedIn(meta metav1.Object) bool {
	wanted, err := strconv.ParseBool(meta.GetAnnotations()[Annotation])
	return err == nil && wanted
}

func (w Workload) reference() *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "apps/v1", Kind: w.Name.Kind, Namespace: w.Name.Namespace, Name: w.Name.Name, UID: w.uid}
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
	affinity := w.placement.Affinity
	drawnTogether := affinity != nil && affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	// A single replica has two pods during a rollout.
	if w.replicas < 2 || len(hosts) < w.replicas || drawnTogether {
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
	admits := admission(&w.placement)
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
