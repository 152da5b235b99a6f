package lbmembership

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
)

// pollInterval gets a new instance's write out within ten seconds.
const pollInterval = 9 * time.Second

// Options configure a [Reconciler]. Their functions are called concurrently for
// different pools, and should return quickly.
type Options struct {
	Pools []Pool
	// Cluster selects the cluster's instances. Empty means the cloud config's
	// selection; if that is empty too, the pools are refused.
	Cluster providers.Selector
	// Nodes returns every Node. If it is nil, the reconciler only adds to
	// outbound pools.
	Nodes func() []Node
	// Store keeps the claims. If it is nil, the member of an instance that
	// vanishes during a restart is never removed.
	Store Store

	// Paused and DryRun are asked on every pass. A paused reconciler makes no
	// call; a dry run reads and plans, and writes to neither cloud nor Store.
	Paused, DryRun func() bool

	// OnPlan sees each plan before it is applied, and must not change it.
	OnPlan func(Plan)
	// OnNotice hears of each write and failure, and once of each notice that
	// stands from plan to plan.
	OnNotice func(Pool, Notice)
}

// Reconciler keeps pools as [NewPlan] wants them. Each pool is looked after
// apart from the others. Only one call of Run or Once may be under way.
type Reconciler struct {
	workers []*worker
}

// NewReconciler checks the options. It makes no call.
func NewReconciler(inventory Inventory, options Options) (*Reconciler, error) {
	if len(options.Pools) == 0 {
		return &Reconciler{}, nil
	}
	source, err := newSource(inventory, options.Cluster)
	if err = errors.Join(err, ValidatePools(options.Pools)); err != nil {
		return nil, err
	}
	options.setDefaults()
	reconciler := &Reconciler{}
	for _, pool := range options.Pools {
		reconciler.workers = append(reconciler.workers, newWorker(source, &options, pool))
	}
	return reconciler, nil
}

func (o *Options) setDefaults() {
	if o.Paused == nil {
		o.Paused = func() bool { return false }
	}
	if o.DryRun == nil {
		o.DryRun = func() bool { return false }
	}
	if o.OnPlan == nil {
		o.OnPlan = func(Plan) {}
	}
	if o.OnNotice == nil {
		o.OnNotice = func(Pool, Notice) {}
	}
}

// Run polls until ctx ends, and returns when all its goroutines have.
func (r *Reconciler) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for _, w := range r.workers {
		wg.Go(func() { w.run(ctx) })
	}
	<-ctx.Done()
	wg.Wait()
}

// Wake asks Run for a pass ahead of the next poll. Call it when a [Node] has
// appeared or changed. It does not block.
func (r *Reconciler) Wake() {
	for _, w := range r.workers {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

// Once brings every pool up to date and waits for the cloud to finish. It fails
// if a read or write did, or if a pool is too small or selects no instance.
func (r *Reconciler) Once(ctx context.Context) error {
	failures := make([]error, len(r.workers))
	var wg sync.WaitGroup
	for i, w := range r.workers {
		wg.Go(func() { failures[i] = w.once(ctx) })
	}
	wg.Wait()
	return errors.Join(failures...)
}
