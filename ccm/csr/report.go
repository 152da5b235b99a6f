package csr

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

const (
	// eventsPerPass keeps a flood of requests from becoming one of Events.
	eventsPerPass = 5
	// repeatAfter is less than the hour that an Event is kept.
	repeatAfter = 30 * time.Minute
)

var (
	approvalsTotal = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "cloudhook_certificate_approvals_total",
		Help: "Certificate requests approved, by signer.",
	}, []string{"signer"})
	pendingRequests = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "cloudhook_certificate_requests_pending",
		Help: "Certificate requests that await approval, by signer.",
	}, []string{"signer"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(approvalsTotal, pendingRequests) })
)

// newExplainer returns what says, during one pass, why requests stay pending.
func (c *Controller) newExplainer(pending int) func(*pendingRequest, Review) {
	pendingRequests.WithLabelValues(string(c.kind)).Set(float64(pending))
	left := eventsPerPass
	return func(request *pendingRequest, review Review) {
		if left == 0 || request.said == review.Reason && time.Since(request.saidAt) < repeatAfter {
			return
		}
		left--
		request.said, request.saidAt = review.Reason, time.Now()
		if review.Reason == Approvable {
			c.env.Recorder.Eventf(request.object, v1.EventTypeNormal, "WouldApprove", "Would approve if the mode were on: %s", review.Message)
		} else {
			c.env.Recorder.Eventf(request.object, v1.EventTypeWarning, string(review.Reason), "Left pending: %s. %s", review.Message, review.Fix)
		}
	}
}
