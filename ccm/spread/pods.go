package spread

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/cloudhook-dev/cloudhook/ccm/internal/workload"
)

const podsPerPage = 500

// nodesAskedSingly is how many nodes have their pods listed one by one before a
// single list of all pods becomes the cheaper way.
const nodesAskedSingly = 20

// eachPod visits pods that have not finished. They are read on demand and a
// page at a time, since a cache of every pod would outweigh the rest of the process.
func (c *Controller) eachPod(ctx context.Context, namespace string, options metav1.ListOptions, visit func(*v1.Pod)) error {
	options.Limit = podsPerPage
	for {
		page, err := c.env.Client.CoreV1().Pods(namespace).List(ctx, options)
		if err != nil {
			return fmt.Errorf("list pods: %w", err)
		}
		for _, pod := range page.Items {
			if pod.Status.Phase != v1.PodSucceeded && pod.Status.Phase != v1.PodFailed {
				visit(&pod)
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
		}
	}
}

func (c *Controller) replicasOf(ctx context.Context, w workload.Workload) (replicaSet, error) {
	var replicas replicaSet
	err := c.eachPod(ctx, w.Name.Namespace, metav1.ListOptions{LabelSelector: asSelector(w.Selector).String()}, func(pod *v1.Pod) {
		if owner, owned := workload.OwnerOf(pod); owned && owner == w.Name {
			replicas = append(replicas, pod)
		}
	})
	return replicas, err
}

// findTarget returns a node that the scheduler could give the pod's
// replacement, or nil.
func (c *Controller) findTarget(ctx context.Context, move candidate, nodes map[string]*v1.Node) (*v1.Node, error) {
	targets := move.targets
	for _, rule := range peerRules(move.pod, nodes) {
		peersOn := map[string]int{}
		for _, namespace := range rule.peers.namespaces {
			err := c.eachPod(ctx, namespace, metav1.ListOptions{LabelSelector: rule.peers.labels.String()}, func(peer *v1.Pod) {
				itself := peer.Namespace == move.pod.Namespace && peer.Name == move.pod.Name
				if !itself && rule.peers.matches(peer) {
					peersOn[peer.Spec.NodeName]++
				}
			})
			if err != nil {
				return nil, err
			}
		}
		allows := rule.judge(peersOn)
		targets = slices.DeleteFunc(targets, func(node *v1.Node) bool { return !allows(node) })
	}

	var room *fit
	for i, target := range targets {
		if i <= nodesAskedSingly {
			var options metav1.ListOptions
			if i < nodesAskedSingly {
				options.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", target.Name).String()
			}
			room = newFit(move.pod)
			if err := c.eachPod(ctx, metav1.NamespaceAll, options, room.add); err != nil {
				return nil, err
			}
		}
		if room.hasRoom(target) {
			return target, nil
		}
	}
	return nil, nil
}
