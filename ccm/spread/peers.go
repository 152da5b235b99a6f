package spread

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/cloudhook-dev/cloudhook/ccm/internal/workload"
)

// peerRule is one of a pod's hard demands on where other pods are: pod
// affinity, anti-affinity or topology spread.
type peerRule struct {
	peers podSelector
	// judge is told how many peers each node has, and returns the test of a node.
	judge func(peersOn map[string]int) func(*v1.Node) bool
}

type podSelector struct {
	// namespaces holds [metav1.NamespaceAll] alone, or names.
	namespaces []string
	labels     labels.Selector
}

func (s podSelector) matches(pod *v1.Pod) bool {
	inNamespace := slices.Contains(s.namespaces, metav1.NamespaceAll) || slices.Contains(s.namespaces, pod.Namespace)
	return inNamespace && s.labels.Matches(labels.Set(pod.Labels))
}

func peerRules(pod *v1.Pod, nodes map[string]*v1.Node) []peerRule {
	var rules []peerRule
	attracting, repelling := requiredTerms(pod)
	for _, term := range attracting {
		rules = append(rules, affinityRule(pod, term, nodes, false))
	}
	for _, term := range repelling {
		rules = append(rules, affinityRule(pod, term, nodes, true))
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == v1.DoNotSchedule {
			rules = append(rules, skewRule(pod, constraint, nodes))
		}
	}
	return rules
}

func requiredTerms(pod *v1.Pod) (attracting, repelling []v1.PodAffinityTerm) {
	affinity := ptr.Deref(pod.Spec.Affinity, v1.Affinity{})
	return ptr.Deref(affinity.PodAffinity, v1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution,
		ptr.Deref(affinity.PodAntiAffinity, v1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
}

// termSelector reads no Namespaces. It takes a namespace selector in whichever
// way rules out more nodes: to match all for a repelling term, else none.
func termSelector(owner *v1.Pod, term v1.PodAffinityTerm, repels bool) podSelector {
	selector := podSelector{term.Namespaces, asSelector(term.LabelSelector)}
	switch {
	case term.NamespaceSelector == nil && len(term.Namespaces) == 0:
		selector.namespaces = []string{owner.Namespace}
	case term.NamespaceSelector != nil && (repels || asSelector(term.NamespaceSelector).Empty()):
		selector.namespaces = []string{metav1.NamespaceAll}
	}
	return selector
}

func asSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func affinityRule(pod *v1.Pod, term v1.PodAffinityTerm, nodes map[string]*v1.Node, repels bool) peerRule {
	return peerRule{termSelector(pod, term, repels), func(peersOn map[string]int) func(*v1.Node) bool {
		peersIn := perDomain(term.TopologyKey, peersOn, nodes, func(*v1.Node) bool { return true })
		return func(node *v1.Node) bool {
			domain, labelled := node.Labels[term.TopologyKey]
			hasPeer := labelled && peersIn[domain] > 0
			return hasPeer != repels
		}
	}}
}

func skewRule(pod *v1.Pod, constraint v1.TopologySpreadConstraint, nodes map[string]*v1.Node) peerRule {
	peers := podSelector{[]string{pod.Namespace}, asSelector(constraint.LabelSelector)}
	for _, key := range constraint.MatchLabelKeys {
		if value, labelled := pod.Labels[key]; labelled {
			same, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
			peers.labels = peers.labels.Add(same...)
		}
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	counts := func(node *v1.Node) bool {
		matches, _ := affinity.Match(node)
		return (matches || ptr.Deref(constraint.NodeAffinityPolicy, "") == v1.NodeInclusionPolicyIgnore) &&
			(ptr.Deref(constraint.NodeTaintsPolicy, "") != v1.NodeInclusionPolicyHonor || workload.Tolerates(&pod.Spec, node))
	}
	return peerRule{peers, func(peersOn map[string]int) func(*v1.Node) bool {
		peersIn := perDomain(constraint.TopologyKey, peersOn, nodes, counts)
		most := int(constraint.MaxSkew)
		if len(peersIn) >= max(int(ptr.Deref(constraint.MinDomains, 1)), 1) {
			most += slices.Min(slices.Collect(maps.Values(peersIn)))
		}
		if peers.matches(pod) {
			most--
		}
		return func(node *v1.Node) bool {
			domain, labelled := node.Labels[constraint.TopologyKey]
			return labelled && peersIn[domain] <= most
		}
	}}
}

// perDomain has an entry for every value of the label, with or without peers.
func perDomain(label string, peersOn map[string]int, nodes map[string]*v1.Node, counts func(*v1.Node) bool) map[string]int {
	peersIn := map[string]int{}
	for name, node := range nodes {
		if domain, labelled := node.Labels[label]; labelled && counts(node) {
			peersIn[domain] += peersOn[name]
		}
	}
	return peersIn
}
