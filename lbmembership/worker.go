package lbmembership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	// listSlack is how old a list may be when a poll begins, so that pools share it.
	listSlack = 500 * time.Millisecond
	// passGap bounds the reads that a storm of Node changes can cause.
	passGap      = 500 * time.Millisecond
	readTimeout  = 5 * time.Minute
	writeTimeout = 10 * time.Minute
	// onceRounds is enough to confirm, remove, add, and remove the member that
	// was kept until then.
	onceRounds = 6
)

// worker looks after one pool. One goroutine owns its state. Writes and
// confirmations run in the background, so that a slow one holds up no other,
// and their results are taken in between passes, so that a plan never mixes a
// finished write with a read from before it.
type worker struct {
	source  source
	options *Options
	pool    Pool
	wake    chan struct{}

	survey survey
	ledger ledger
	pacing pacing
	// queued is true if the latest plan had more members than slots.
	queued       bool
	missingSince map[string]time.Time
	// standing holds the notices that were given and still apply.
	standing map[Notice]bool

	inquests     map[string]*inquest // by instance ID
	inquestSlots *semaphore.Weighted
	openInquests int
	newlyGone    bool

	background sync.WaitGroup
	pending    int
	// results carries what to do with a finished job. It returns true if another
	// pass should follow.
	results chan func() bool
}

func newWorker(source source, options *Options, pool Pool) *worker {
	return &worker{
		source:       source,
		options:      options,
		pool:         pool,
		wake:         make(chan struct{}, 1),
		survey:       survey{source: source},
		ledger:       ledger{store: options.Store, pool: pool, claims: map[string]Claim{}},
		pacing:       pacing{},
		inquestSlots: semaphore.NewWeighted(concurrentInquests),
		results:      make(chan func() bool),
	}
}

func (w *worker) run(ctx context.Context) {
	defer w.awaitJobs()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	w.poll(time.Now())
	for ctx.Err() == nil {
		// Pass reports its own failures, and the next one tries again.
		_, _ = w.pass(ctx)
		w.awaitNextPass(ctx, ticker.C)
	}
}

func (w *worker) awaitNextPass(ctx context.Context, polls <-chan time.Time) {
	gap := time.NewTimer(passGap)
	defer gap.Stop()
	for due, rested := false, false; !due || !rested; {
		select {
		case <-ctx.Done():
			return
		case <-gap.C:
			rested = true
		case at := <-polls:
			w.poll(at)
			due = true
		case <-w.wake:
			due = true
		case result := <-w.results:
			w.pending--
			due = result() || due
		}
	}
}

func (w *worker) poll(at time.Time) {
	if since := at.Add(-listSlack); since.After(w.survey.since) {
		w.survey.since = since
	}
	w.survey.relisted = false
	w.survey.insist, w.newlyGone = w.survey.insist || w.newlyGone, false
}

// once makes passes until one has nothing left to follow it.
func (w *worker) once(ctx context.Context) error {
	w.poll(time.Now())
	var plan Plan
	var err error
	for range onceRounds {
		plan, err = w.pass(ctx)
		if !w.awaitJobs() {
			break
		}
	}
	failures := []error{err}
	for _, step := range slices.Concat(plan.Add, plan.Remove) {
		if h := w.pacing[step.Member.Key]; h != nil && h.err != nil {
			failures = append(failures, h.last.failure(h.err))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("pool %s: %w", w.pool, err)
	}
	return nil
}

func (w *worker) inBackground(job func() (result func() bool)) {
	w.pending++
	w.background.Go(func() { w.results <- job() })
}

// awaitJobs takes in every result, and reports whether a pass should follow.
func (w *worker) awaitJobs() (due bool) {
	for ; w.pending > 0; w.pending-- {
		due = (<-w.results)() || due
	}
	w.background.Wait()
	return due
}

// pass reads, plans and starts the writes. Its error says what keeps the pool
// from being complete, other than a failed write.
func (w *worker) pass(ctx context.Context) (Plan, error) {
	if w.options.Paused() {
		w.standing, w.missingSince = nil, nil
		return Plan{}, nil
	}
	storeErr := w.ledger.load(ctx)
	in, unmatched, err := w.read(ctx)
	if err != nil {
		if ctx.Err() == nil {
			w.options.OnNotice(w.pool, Notice{Reason: ReadFailed, Message: err.Error()})
		}
		return Plan{}, err
	}
	plan := NewPlan(in)
	plan.Notices = slices.Concat(plan.Notices, foreignNodes(w.source.Cloud(), unmatched), w.investigate(ctx, plan.Suspects))
	w.noteMissing(plan)
	if in.Nodes != nil {
		w.ledger.record(plan, in.writing)
	}
	// The mode is asked again, since reading may have taken long.
	if w.options.DryRun() || w.options.Paused() {
		w.report(plan, rehearse(plan))
	} else {
		storeErr = errors.Join(storeErr, w.ledger.save(ctx))
		w.report(plan, nil)
		w.startWrites(ctx, in.Current, plan)
	}
	if storeErr != nil && ctx.Err() == nil {
		w.options.OnNotice(w.pool, Notice{Reason: StoreFailed, Message: storeErr.Error()})
	}
	if i := slices.IndexFunc(plan.Notices, func(n Notice) bool { return n.Reason == Shortfall || n.Reason == NoInstances }); i >= 0 {
		return plan, errors.Join(storeErr, errors.New(plan.Notices[i].Message))
	}
	return plan, storeErr
}

func (w *worker) read(ctx context.Context) (in Input, unmatched []Node, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	in = Input{Pool: w.pool, Cluster: w.source.cluster, Claims: w.ledger.claims, Now: time.Now()}
	in.writing, in.resting = w.pacing.states()
	var nodes []Node
	if w.options.Nodes != nil {
		if nodes = w.options.Nodes(); nodes == nil {
			nodes = []Node{}
		}
	}
	if unmatched, err = w.survey.read(ctx, &in, nodes); err != nil {
		return in, nil, err
	}
	if in.Current, err = w.source.readPool(ctx, w.pool); err != nil {
		return in, nil, err
	}
	w.matchByClaim(in, unmatched)
	in.Gone = w.gone(&in, roleOf(w.pool, in.Current.Facts()))
	return in, unmatched, nil
}

// matchByClaim finds the Nodes of claimed instances that are not listed.
func (w *worker) matchByClaim(in Input, unmatched []Node) {
	if len(unmatched) == 0 {
		return
	}
	claimed := make([]*providers.Instance, 0, len(in.Claims))
	for _, claim := range in.Claims {
		if _, matched := in.Nodes[claim.InstanceID]; !matched {
			claimed = append(claimed, &providers.Instance{ID: claim.InstanceID, ProviderID: claim.ProviderID})
		}
	}
	matched, _ := MatchNodes(w.source.Cloud(), claimed, unmatched)
	maps.Copy(in.Nodes, matched)
}

func (w *worker) noteMissing(plan Plan) {
	missingSince := make(map[string]time.Time, len(plan.Add)+len(plan.Queued))
	w.queued = len(plan.Queued) > 0
	for _, step := range slices.Concat(plan.Add, plan.Queued) {
		key := step.Member.Key
		missingSince[key] = cmp.Or(w.missingSince[key], time.Now())
	}
	w.missingSince = missingSince
}

// crowded reports whether a member is waiting for a slot.
func (w *worker) crowded() bool {
	for key := range w.missingSince {
		if h := w.pacing[key]; h != nil && h.overQuota() {
			return true
		}
	}
	return w.queued
}

// report hands over the plan, and those of its notices that are new.
func (w *worker) report(plan Plan, more []Notice) {
	w.options.OnPlan(plan)
	standing := make(map[Notice]bool, len(plan.Notices)+len(more))
	for _, notice := range slices.Concat(plan.Notices, more) {
		if !w.standing[notice] {
			w.options.OnNotice(w.pool, notice)
		}
		standing[notice] = true
	}
	w.standing = standing
}

func rehearse(plan Plan) []Notice {
	var notices []Notice
	for _, step := range plan.Add {
		notices = append(notices, step.notice(WouldAdd, fmt.Sprintf("would add %s: %s", step, step.Why)))
	}
	for _, step := range plan.Remove {
		notices = append(notices, step.notice(WouldRemove, fmt.Sprintf("would remove %s: %s", step, step.Why)))
	}
	return notices
}
