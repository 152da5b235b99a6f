package succession

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/verdict"
)

// mostSteps is more than a retirement has. It ends a fight over the Node's taints.
const mostSteps = 8

// retire looks at a Node through the caches, and if there is a step to take,
// hands over to advance.
func (c *Controller) retire(ctx context.Context, node *v1.Node) error {
	var v verdict.Verdict
	if !controller.IsExempt(node) {
		v = c.judge.Assess(ctx, node, verdict.Freshness)
	}
	s, err := c.situationOf(ctx, node, v)
	if err != nil {
		return err
	}
	next, _ := plan(s)
	switch {
	case next == leaveAlone || next == await, !c.mayWrite(node):
		c.reportOnce(s)
		return nil
	case !IsRetiring(node) && (next == begin || next == deleteNode) && !c.mayBegin(ctx, s):
		return nil
	}
	return c.advance(ctx, node)
}

// advance takes steps until it has to wait. It trusts no cache: the Node comes
// from the API server and the verdict from a fresh read.
func (c *Controller) advance(ctx context.Context, cached *v1.Node) error {
	node, err := c.env.Client.CoreV1().Nodes().Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil || node.UID != cached.UID {
		return ignoreOvertaken(err)
	}
	var v verdict.Verdict
	if !controller.IsExempt(node) {
		v = c.judge.Confirm(ctx, node)
	}
	podsGivenUp := false
	for range mostSteps {
		s, err := c.situationOf(ctx, node, v)
		if err != nil {
			return err
		}
		if podsGivenUp {
			s.pods = nil
		}
		next, pods := plan(s)
		if next == leaveAlone || next == await || !c.mayWrite(node) {
			return nil
		}
		node, err = c.take(ctx, next, s, pods)
		if errors.Is(err, errPodsRefused) {
			// A webhook whose backend was on the lost machine would refuse for good.
			c.env.Recorder.Eventf(node, v1.EventTypeWarning, "PodsNotDeleted", "%.500s; after %s the Node goes without them", err, s.detachTimeout)
			began, _ := since(node, retiringSinceLabel)
			if podsGivenUp = s.now.Sub(began) > s.detachTimeout; podsGivenUp {
				continue
			}
		}
		if err != nil {
			return ignoreOvertaken(fmt.Errorf("step %s: %w", next, err))
		}
		c.announce(next, s, pods)
		if next == deleteNode {
			break
		}
	}
	return nil
}

// take carries out one step. Each is conditional on the Node being as the
// verdict saw it, since a successor may adopt it at any moment.
func (c *Controller) take(ctx context.Context, next step, s situation, pods []v1.Pod) (*v1.Node, error) {
	nodes, node := c.env.Client.CoreV1().Nodes(), s.node.DeepCopy()
	switch next {
	case stopPods:
		return node, c.deletePods(ctx, pods, nil)
	case forcePods:
		current, err := nodes.Get(ctx, node.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		if current.ResourceVersion != node.ResourceVersion {
			return nil, errOvertaken
		}
		return node, c.deletePods(ctx, pods, new(int64))
	case deleteNode:
		return node, nodes.Delete(ctx, node.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion},
		})
	case begin:
		addTaint(node, retiringTaint)
		stamp(node, retiringSinceLabel, s.now)
	case markOutOfService:
		addTaint(node, outOfServiceTaint)
	case backInService:
		removeTaint(node, outOfServiceTaint)
	case awaitDetach:
		stamp(node, detachingSinceLabel, s.now)
	case cancel:
		removeMarks(node)
	}
	return nodes.Update(ctx, node, metav1.UpdateOptions{})
}

func (c *Controller) situationOf(ctx context.Context, node *v1.Node, v verdict.Verdict) (s situation, err error) {
	s = situation{now: time.Now(), node: node, verdict: v, ownPod: c.options.OwnPod, detachTimeout: c.options.DetachTimeout}
	if v.Answer == verdict.Gone && IsRetiring(node) {
		s.attachments = c.attachedTo(node)
		slices.Sort(s.attachments)
		s.pods, err = c.podsOn(ctx, node.Name)
	}
	return s, err
}

// mayWrite lets an exemption undo our taints whatever the mode.
func (c *Controller) mayWrite(node *v1.Node) bool {
	return c.env.Mode() == controller.On || controller.IsExempt(node)
}

func (c *Controller) mayBegin(ctx context.Context, s situation) bool {
	if c.retirements.Allow() {
		return true
	}
	snapshot, err := c.inventory.Snapshot(ctx, verdict.Freshness)
	return err == nil && len(snapshot.Named(s.node.Name)) > 0 && c.replacements.Allow()
}

func (c *Controller) podsOn(ctx context.Context, nodeName string) ([]v1.Pod, error) {
	list, err := c.env.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", nodeName).String(),
	})
	if err != nil {
		return nil, fmt.Errorf("list the Node's pods: %w", err)
	}
	// client-go's in-memory API, which forks test with, ignores field selectors.
	return filter(list.Items, func(pod v1.Pod) bool { return pod.Spec.NodeName == nodeName }), nil
}

// deletePods gives pods their own grace period if graceSeconds is nil.
func (c *Controller) deletePods(ctx context.Context, pods []v1.Pod, graceSeconds *int64) error {
	var failures []error
	for _, pod := range pods {
		err := c.env.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: graceSeconds,
			Preconditions:      &metav1.Preconditions{UID: &pod.UID},
		})
		if ignoreOvertaken(err) != nil {
			failures = append(failures, fmt.Errorf("%w %s/%s: %w", errPodsRefused, pod.Namespace, pod.Name, err))
		}
	}
	return errors.Join(failures...)
}

var (
	errOvertaken   = errors.New("the Node has changed")
	errPodsRefused = errors.New("cannot delete pod")
)

// ignoreOvertaken drops the errors that mean someone else got there first. If
// work is left, the next scan finds it.
func ignoreOvertaken(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}
