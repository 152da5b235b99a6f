// Package csr approves kubelets' certificate requests by what the cloud says.
// It never denies one: what it cannot approve stays pending, with an Event that
// says why.
//
// A cloud lookup proves that a name may join, not who is asking. See
// docs/security.md before relying on it.
package csr

import (
	"context"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	certificateslisters "k8s.io/client-go/listers/certificates/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
)

const (
	passInterval = time.Second
	passTimeout  = 2 * time.Minute
)

// Controller approves one kind of request. It works in passes over all pending
// requests, so that a flood shares one list of the cloud and no request can be
// stuck behind others in a queue.
type Controller struct {
	env      controller.Env
	kind     Kind
	reviewer *Reviewer
	requests certificateslisters.CertificateSigningRequestLister
	synced   []cache.InformerSynced

	pending map[types.UID]*pendingRequest
	// entered holds the instances of Nodes that are known to be in the ledger.
	entered  map[string]bool
	prunedAt time.Time
}

// pendingRequest remembers what need not be worked out or said on every pass.
type pendingRequest struct {
	object   *certificatesv1.CertificateSigningRequest
	claim    claim
	screened Review
	approved bool
	said     Reason
	saidAt   time.Time
}

// New returns a controller. Beyond what a [Reviewer] needs, it must be allowed to
// watch Nodes and requests, to approve for its signer and, for client requests,
// to create, update and delete ConfigMaps in its namespace.
func New(env controller.Env, inv *inventory.Inventory, kind Kind, options Options) (*Controller, error) {
	if kind != Serving && kind != Client {
		return nil, fmt.Errorf("cannot approve requests for signer %q: use csr.Serving or csr.Client", kind)
	}
	registerMetrics()
	nodes, requests := env.Informers.Core().V1().Nodes(), env.Informers.Certificates().V1().CertificateSigningRequests()
	return &Controller{
		env:      env,
		kind:     kind,
		reviewer: NewReviewer(env.Client, env.Namespace, inv, nodes.Lister(), options),
		requests: requests.Lister(),
		synced:   []cache.InformerSynced{nodes.Informer().HasSynced, requests.Informer().HasSynced},
		prunedAt: time.Now(),
	}, nil
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if cache.WaitForCacheSync(ctx.Done(), c.synced...) {
		wait.UntilWithContext(ctx, c.pass, passInterval)
	}
}

func (c *Controller) pass(ctx context.Context) {
	mode := c.env.Mode()
	if mode == controller.Off {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	admitted := admissionsOnce(ctx, c.reviewer.ledger)
	// settled holds, by node name, a review that took calls. It stands for the
	// name's other requests until the next pass.
	settled := map[string]Review{}
	requests := c.collect()
	explain := c.newExplainer(len(requests))
	// One mark a pass keeps a flood from delaying approvals.
	mayMark := mode == controller.On
	for _, request := range requests {
		review := request.screened
		if review.Reason == Approvable {
			var known bool
			if review, known = settled[review.NodeName]; !known {
				review = c.reviewer.reviewClaim(ctx, c.kind, request.claim, admitted)
			} else if review.Reason == Approvable {
				continue
			}
		}
		if review.Reason == Approvable || review.tookCalls {
			settled[review.NodeName] = review
		}
		if review.seenStopped != "" && mayMark {
			mayMark = false
			if err := c.markAbandoned(ctx, request, review.seenStopped); err != nil {
				klog.FromContext(ctx).Error(err, "Cannot note that the request's instance has stopped; will try again", "request", request.object.Name)
			}
		}
		if review.Reason != Approvable || mode == controller.Observe {
			explain(request, review)
		} else if err := c.approve(ctx, request, review); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot approve yet; will try again", "request", request.object.Name)
		}
	}
	if c.kind == Client && mode == controller.On {
		if err := c.keepLedger(ctx); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot update the records of admitted instances; will try again")
		}
	}
}

// collect returns the pending requests, newest first: a kubelet that has asked
// several times waits only for its last.
func (c *Controller) collect() []*pendingRequest {
	objects, _ := c.requests.List(labels.Everything()) // a cache's List cannot fail
	pending := map[types.UID]*pendingRequest{}
	var requests []*pendingRequest
	for _, object := range objects {
		if Kind(object.Spec.SignerName) != c.kind || !IsPending(object) {
			continue
		}
		request := c.pending[object.UID]
		if request == nil {
			request = &pendingRequest{}
			request.claim, request.screened = screen(object)
		}
		request.object, request.claim.abandonedBy, pending[object.UID] = object, abandonedBy(object), request
		if !request.approved && request.screened.Reason != Renewal {
			requests = append(requests, request)
		}
	}
	c.pending = pending
	slices.SortFunc(requests, func(a, b *pendingRequest) int {
		return b.claim.madeAt.Compare(a.claim.madeAt)
	})
	return requests
}

func (c *Controller) approve(ctx context.Context, request *pendingRequest, review Review) error {
	// The record comes first: after a crash the same key may try again, no other.
	if review.admission != nil {
		if err := c.reviewer.ledger.write(ctx, *review.admission); err != nil {
			return err
		}
	}
	object := request.object.DeepCopy()
	object.Status.Conditions = append(object.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: v1.ConditionTrue, Reason: "CloudhookApproved", Message: review.Message,
	})
	if _, err := c.env.Client.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, object.Name, object, metav1.UpdateOptions{}); err != nil {
		return err
	}
	request.approved = true
	approvalsTotal.WithLabelValues(string(c.kind)).Inc()
	c.env.Recorder.Eventf(object, v1.EventTypeNormal, "Approved", "Approved for node %s: %s", review.NodeName, review.Message)
	return nil
}
