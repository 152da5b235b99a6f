package csr

import (
	"context"
	"slices"
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/internal/policy"
)

// scan groups the pending requests by node name, and queues the names that are due.
func (c *Controller) scan(context.Context) {
	if c.env.Mode() == controller.Off {
		return
	}
	objects, _ := c.requests.List(labels.Everything()) // a cache's List cannot fail
	objects = slices.DeleteFunc(objects, func(object *certificatesv1.CertificateSigningRequest) bool {
		return Kind(object.Spec.SignerName) != c.kind || !IsPending(object)
	})
	slices.SortFunc(objects, func(a, b *certificatesv1.CertificateSigningRequest) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	names := c.group(objects)
	// The newest goes in last, and so comes out first.
	for _, name := range slices.Backward(names) {
		applicant, holder := c.byName[name], types.UID("")
		if node, err := c.reviewer.nodes.Get(name); err == nil {
			holder = node.UID
		}
		applicant.changed, applicant.node = applicant.changed || holder != applicant.node, holder
		if applicant.changed && !applicant.busy || !applicant.queued && time.Since(applicant.reviewedAt) >= reviewInterval {
			applicant.queued, applicant.changed = true, false
			c.retries.Forget(name)
			c.reviews.Add(name)
		}
	}
}

// group brings pending and byName up to date, and returns the names in the order
// of their first requests.
func (c *Controller) group(objects []*certificatesv1.CertificateSigningRequest) (names []string) {
	pending, byName, waiting := map[types.UID]*pendingRequest{}, map[string]*requestedName{}, 0
	mayListEarly := sync.OnceValue(c.earlyLists.Allow)
	for _, object := range objects {
		request, known := c.pending[object.UID]
		if !known {
			request = &pendingRequest{name: object.Name, uid: object.UID}
			if request.claim, request.prechecked = precheck(object, c.reviewer.requireProof); request.prechecked.Reason == Approvable && mayListEarly() {
				request.claim.noticedAt = time.Now()
			}
		}
		if pending[object.UID] = request; request.approved.Load() || request.prechecked.Reason == Renewal {
			continue
		}
		name := request.claim.nodeName
		if byName[name] == nil {
			if byName[name] = c.byName[name]; byName[name] == nil {
				byName[name] = &requestedName{}
			}
			byName[name].requests, names = nil, append(names, name)
		}
		byName[name].requests, byName[name].changed = append(byName[name].requests, request), byName[name].changed || !known
		waiting++
	}
	for _, applicant := range byName {
		slices.SortStableFunc(applicant.requests, newestFirst)
	}
	for name, applicant := range c.byName {
		if byName[name] == nil && applicant.busy {
			byName[name], applicant.requests = applicant, nil
		} else if byName[name] == nil {
			c.retries.Forget(name)
		}
	}
	c.pending, c.byName = pending, byName
	pendingRequests.WithLabelValues(string(c.kind)).Set(float64(waiting))
	return names
}

// newestFirst orders one name's requests, whose times are in whole seconds. Within a
// second, evidence is the later: it follows a kubelet's request as fast as the kubelet
// restarts, while a kubelet asks only once the evidence has waited in vain.
func newestFirst(a, b *pendingRequest) int {
	switch order := b.claim.madeAt.Compare(a.claim.madeAt); {
	case order != 0 || a.hasEvidence() == b.hasEvidence():
		return order
	case a.hasEvidence():
		return -1
	}
	return 1
}

func (c *Controller) sync(ctx context.Context, name string) {
	c.mu.Lock()
	applicant := c.byName[name]
	if applicant == nil || applicant.busy {
		c.mu.Unlock()
		return
	}
	requests := applicant.requests
	applicant.busy = true
	c.mu.Unlock()

	tookCalls, checks := c.reviewAll(ctx, requests, false)

	c.mu.Lock()
	defer c.mu.Unlock()
	// A round that has ended during the review may have settled some.
	checks = slices.DeleteFunc(checks, func(k check) bool { return !k.proof.isDue() })
	if len(checks) > 0 && applicant.checks == nil {
		rest := time.Until(applicant.checkedAt.Add(checkInterval))
		applicant.checks, applicant.checkedAt = checks, time.Now().Add(max(rest, 0))
		c.checks.AddAfter(name, rest)
	}
	if applicant.busy, applicant.queued, applicant.reviewedAt = false, tookCalls, time.Now(); tookCalls {
		c.retries.AddRateLimited(name)
	}
}

// reviewAll judges one name's requests, and reports whether it took calls and
// left one pending. A review that took calls stands for the older requests too.
// It also returns the evidence on which a request's fate depends.
func (c *Controller) reviewAll(ctx context.Context, requests []*pendingRequest, isRepeat bool) (tookCalls bool, checks []check) {
	var shared Review
	laterHasEvidence, laterWasReviewed := false, false
	for _, request := range requests {
		object, err := c.requests.Get(request.name)
		if err != nil || object.UID != request.uid || request.approved.Load() || c.env.Mode() == controller.Off {
			continue
		}
		review := request.prechecked
		switch {
		case review.Reason != Approvable:
		case shared.Reason == Approvable:
			continue
		case shared.tookCalls:
			review = shared
		case laterHasEvidence && !request.hasEvidence():
			// The kubelet that sent it has since been stopped, and its key is lost. Approving
			// it would use up the instance's one admission.
			review = hold(ProofUnchecked, "See that request's Events", "a later request for the name has evidence, and goes first")
		default:
			claim := request.claim
			claim.abandonedBy = abandonedBy(object)
			switch review = c.reviewer.reviewClaim(ctx, c.kind, claim); {
			case review.Reason == Approvable && laterWasReviewed && !isRepeat:
				// What held the later request, such as a Node, may have gone since. The kubelet
				// waits for that one, and this one would use up the instance's admission.
				return c.reviewAll(ctx, requests, true)
			case review.Reason == Approvable || review.tookCalls:
				shared = review
			case review.toCheck != nil:
				checks = append(checks, check{claim, review.toCheck})
			}
			laterWasReviewed = true
		}
		laterHasEvidence = laterHasEvidence || request.hasEvidence() && time.Since(request.claim.madeAt) <= evidenceLife
		allowed := c.policy.Allows(policy.Add, nil)
		if review.seenStopped != "" && allowed {
			if err := c.markAbandoned(ctx, object, review.seenStopped); err != nil {
				klog.FromContext(ctx).Error(err, "Cannot note that the request's instance has stopped; will try again", "request", object.Name)
				tookCalls = true
			}
		}
		if review.Reason != Approvable || !allowed {
			c.explain(request, object, review)
			tookCalls = tookCalls || review.tookCalls
		} else if err := c.approve(ctx, object, review); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot approve yet; will try again", "request", object.Name)
			if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				request.held.Store(&Review{Reason: approvalFailed, Message: err.Error()})
			}
			// The admission may be written already, and is lost if the kubelet changes its key first.
			c.retries.Forget(request.claim.nodeName)
			tookCalls = true
		} else {
			request.approved.Store(true)
		}
	}
	return tookCalls, checks
}

func (c *Controller) approve(ctx context.Context, request *certificatesv1.CertificateSigningRequest, review Review) error {
	// The record comes first: after a crash the same key may try again, no other.
	if review.admission != nil {
		if err := c.reviewer.admissions.write(ctx, *review.admission); err != nil {
			return err
		}
	}
	object := request.DeepCopy()
	object.Status.Conditions = append(object.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: v1.ConditionTrue, Reason: "CloudhookApproved", Message: review.Message,
	})
	if _, err := c.env.Client.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, object.Name, object, metav1.UpdateOptions{}); err != nil {
		return err
	}
	approvalsTotal.WithLabelValues(string(c.kind)).Inc()
	c.env.Recorder.AnnotatedEventf(object, about(review.NodeName, review), v1.EventTypeNormal, "Approved", "Approved for node %s: %s", review.NodeName, review.Message)
	return nil
}
