package spread

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	evictions = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "cloudhook_spread_evictions_total",
		Help: "Evictions that were due, by result: evicted, blocked, failed, or observed in observe mode.",
	}, []string{"result"})
	workloadsByPhase = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "cloudhook_spread_workloads",
		Help: "Workloads that opted in, by phase: spreading, replacing, halted or resting.",
	}, []string{"phase"})

	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(evictions, workloadsByPhase) })
)

func countPhases(counts map[phase]int) {
	for _, p := range []phase{spreading, replacing, halted, resting} {
		workloadsByPhase.WithLabelValues(string(p)).Set(float64(counts[p]))
	}
}
