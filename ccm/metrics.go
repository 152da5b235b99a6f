package ccm

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	refusedDeletions = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "cloudhook_refused_deletions_total",
		Help: "Times that a Node was kept although its instance could not be shown to exist, by reason.",
	}, []string{"reason"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(refusedDeletions) })
)
