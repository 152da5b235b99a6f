package inventory

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/cloudhook-dev/cloudhook/providers"
)

var (
	callsTotal = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "cloudhook_cloud_calls_total",
		Help: "Requests to the cloud's API, by operation and result.",
	}, []string{"operation", "result"})
	callSeconds = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:    "cloudhook_cloud_call_duration_seconds",
		Help:    "Time that the cloud's API took to answer.",
		Buckets: metrics.ExponentialBuckets(0.025, 2, 11),
	}, []string{"operation"})
	listedInstances = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "cloudhook_inventory_instances",
		Help: "Instances in the last list of the cloud.",
	})
	snapshotAge = metrics.NewDesc("cloudhook_inventory_snapshot_age_seconds",
		"Age of the last list of the cloud; NaN before the first.", nil, nil, metrics.ALPHA, "")

	lastListed atomic.Pointer[time.Time]

	registerMetrics = sync.OnceFunc(func() {
		legacyregistry.MustRegister(callsTotal, callSeconds, listedInstances)
		legacyregistry.CustomMustRegister(&ageCollector{})
	})
)

func observeSnapshot(snapshot *Snapshot) {
	readAt := snapshot.ReadAt
	lastListed.Store(&readAt)
	listedInstances.Set(float64(len(snapshot.instances)))
}

type ageCollector struct{ metrics.BaseStableCollector }

func (*ageCollector) DescribeWithStability(descs chan<- *metrics.Desc) { descs <- snapshotAge }

func (*ageCollector) CollectWithStability(values chan<- metrics.Metric) {
	age := math.NaN()
	if readAt := lastListed.Load(); readAt != nil {
		age = time.Since(*readAt).Seconds()
	}
	values <- metrics.NewLazyConstMetric(snapshotAge, metrics.GaugeValue, age)
}

// callMetrics is a gate that counts and times calls.
type callMetrics struct{}

func (callMetrics) Wait(context.Context, providers.Operation) error { return nil }

func (callMetrics) Done(op providers.Operation, took time.Duration, err error) {
	callsTotal.WithLabelValues(op.Name, resultOf(err)).Inc()
	callSeconds.WithLabelValues(op.Name).Observe(took.Seconds())
}

func resultOf(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, providers.ErrNotFound):
		return "not_found"
	case errors.Is(err, providers.ErrThrottled):
		return "throttled"
	case errors.Is(err, providers.ErrDenied), errors.Is(err, providers.ErrUnauthenticated):
		return "denied"
	default:
		return "error"
	}
}
