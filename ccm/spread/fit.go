package spread

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

// fit works out which nodes have room for a pod. It is shown other pods one at
// a time and keeps none of them.
type fit struct {
	pod   *v1.Pod
	needs map[v1.ResourceName]int64
	ports []v1.ContainerPort

	used    map[string]map[v1.ResourceName]int64
	clashes map[string]bool
}

func newFit(pod *v1.Pod) *fit {
	return &fit{pod: pod, needs: requests(pod), ports: hostPorts(pod), used: map[string]map[v1.ResourceName]int64{}, clashes: map[string]bool{}}
}

// add counts a pod against its node.
func (f *fit) add(resident *v1.Pod) {
	node := resident.Spec.NodeName
	if f.used[node] == nil {
		f.used[node] = map[v1.ResourceName]int64{}
	}
	for name, amount := range requests(resident) {
		f.used[node][name] += amount
	}
	for _, port := range hostPorts(resident) {
		if slices.ContainsFunc(f.ports, func(ours v1.ContainerPort) bool { return samePort(ours, port) }) {
			f.clashes[node] = true
		}
	}
	_, repelling := requiredTerms(resident)
	for _, term := range repelling {
		if termSelector(resident, term, true).matches(f.pod) {
			f.clashes[node] = true
		}
	}
}

// hasRoom needs all of the node's pods to have been added.
func (f *fit) hasRoom(node *v1.Node) bool {
	for name, need := range f.needs {
		allocatable := node.Status.Allocatable[name]
		if need > 0 && f.used[node.Name][name]+need > allocatable.MilliValue() {
			return false
		}
	}
	return !f.clashes[node.Name]
}

// requests are in thousandths, and count the pod itself as a resource.
func requests(pod *v1.Pod) map[v1.ResourceName]int64 {
	amounts := map[v1.ResourceName]int64{v1.ResourcePods: 1000}
	for name, quantity := range resource.PodRequests(pod, resource.PodResourcesOptions{UseStatusResources: true}) {
		amounts[name] = quantity.MilliValue()
	}
	return amounts
}

func hostPorts(pod *v1.Pod) []v1.ContainerPort {
	var ports []v1.ContainerPort
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for _, port := range containers[i].Ports {
				if port.HostPort != 0 {
					ports = append(ports, port)
				}
			}
		}
	}
	return ports
}

func samePort(a, b v1.ContainerPort) bool {
	everyAddress := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || everyAddress(a.HostIP) || everyAddress(b.HostIP))
}
