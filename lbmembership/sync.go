package lbmembership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cloudhook-dev/cloudhook/internal/gone"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// poolState is what is remembered about one pool from pass to pass.
type poolState struct {
	pool   Pool
	notify func(Notice)
	// lock keeps a write's result out of a pass that read the pool before the write ended. It
	// is a channel because it is held across calls, and waiting for a mutex would stop
	// testing/synctest's clock.
	lock   chan struct{}
	claims claimSet
	applier
	// listSerial is that of the list which the last pass used.
	listSerial int
	// reported holds the notices that were sent and still apply.
	reported map[Notice]bool
}

// sync is one pass over a pool: read, plan, apply. Its error says what keeps the
// pool from being complete, other than a failed write.
func (r *Reconciler) sync(ctx context.Context, p *poolState) (Plan, error) {
	p.lock <- struct{}{}
	defer func() { <-p.lock }()
	list, answers := r.reader.latest()
	if r.options.Paused() || list.serial == 0 {
		p.reported, p.missingSince = nil, nil
		return Plan{}, nil
	}
	storeErr := p.claims.load(ctx, list.serial != p.listSerial)
	p.listSerial = list.serial

	var plan Plan
	in, notices, err := r.read(ctx, p, list, answers)
	if err == nil {
		plan = NewPlan(in)
		plan.Notices = slices.Concat(plan.Notices, notices, r.confirm(p, plan.Suspects, answers))
		p.noteMissing(plan)
		if in.Nodes != nil {
			p.claims.record(plan, in.Current.Facts().Members, in.writing)
			r.track(p)
		}
	}

	// The mode is asked again, since reading may have taken long.
	dryRun := r.options.DryRun() || r.options.Paused()
	if !dryRun {
		storeErr = errors.Join(storeErr, p.claims.save(ctx))
	}
	if err == nil {
		due := plan
		if list.isStale && !dryRun {
			due = r.checkStaleList(p, list, in, plan)
		}
		r.report(p, plan, dryRun)
		if !dryRun && (len(plan.Add) == 0 || p.claims.allowsAdding(plan.Role)) {
			r.apply(p, in.Current, due)
		}
	}
	for reason, err := range map[Reason]error{ReadFailed: err, StoreFailed: storeErr} {
		if err != nil && r.running.Err() == nil {
			p.notify(Notice{Reason: reason, Message: err.Error()})
		}
	}
	if i := slices.IndexFunc(plan.Notices, func(n Notice) bool { return n.Reason == Shortfall || n.Reason == NoInstances }); i >= 0 {
		err = errors.New(plan.Notices[i].Message)
	}
	return plan, errors.Join(storeErr, err)
}

func (r *Reconciler) read(ctx context.Context, p *poolState, list list, answers map[lookup]answer) (in Input, notices []Notice, err error) {
	if list.err != nil {
		return in, nil, list.err
	}
	in = Input{Pool: p.pool, Cluster: r.reader.cluster, Instances: list.instances, Scope: list.scope, Claims: p.claims.byKey}
	in.writing, in.resting = p.states()
	if r.options.Nodes != nil {
		notices = foreignNodes(r.reader.Cloud(), r.matchNodes(&in, answers))
	}
	if in.Current, err = r.reader.readPool(ctx, p.pool); err != nil {
		return in, nil, err
	}
	in.Now = time.Now()
	delayRemoval := roleOf(p.pool, in.Current.Facts()) == Outbound && !p.waitsForSlot()
	var outdated []lookup
	in.Gone, outdated = r.reader.confirmedGone(in, list, answers, delayRemoval, r.options.DryRun())
	for _, l := range outdated {
		r.queueLookup(l, 0, false)
	}
	return in, notices, nil
}

// matchNodes queues lookups for unmatched Nodes, and adds the instances that earlier
// lookups found to the input. It returns the Nodes that have no listed or found instance.
func (r *Reconciler) matchNodes(in *Input, answers map[lookup]answer) (unmatched []Node) {
	cloud, nodes, listed := r.reader.Cloud(), r.options.Nodes(), idsOf(in.Instances)
	in.Nodes, unmatched = matchListed(cloud, in.Instances, listed, nodes)
	lookups, created := make([]lookup, len(unmatched)), make(map[string]time.Time, len(unmatched))
	var found []*providers.Instance
	for i, node := range unmatched {
		lookups[i], created[node.Name] = lookup{node: node.Name, claim: Claim{ProviderID: node.ProviderID}}, node.Created
		if a := answers[lookups[i]]; a.err == nil && a.instance != nil && a.scope == in.Scope && !listed[a.instance.ID] {
			found, listed[a.instance.ID] = append(found, a.instance), true
		}
	}
	r.queueNewNodes(r.reader.want(nil, lookups), created, len(in.Instances))
	if len(found) > 0 {
		in.Instances = slices.Concat(in.Instances, found)
		in.Nodes, unmatched = matchListed(cloud, in.Instances, listed, nodes)
	}
	matchByClaim(cloud, *in, listed, unmatched)
	return unmatched
}

// matchByClaim finds the Nodes of claimed instances that are not listed.
func matchByClaim(cloud providers.Cloud, in Input, listed map[string]bool, unmatched []Node) {
	if len(unmatched) == 0 {
		return
	}
	var claimed []*providers.Instance
	for _, claim := range in.Claims {
		if _, matched := in.Nodes[claim.InstanceID]; !matched {
			claimed = append(claimed, &providers.Instance{ID: claim.InstanceID, ProviderID: claim.ProviderID})
		}
	}
	unmatched = slices.Clone(unmatched)
	for i, node := range unmatched {
		if node.InstanceID == "" && !listed[node.LikelyInstanceID] {
			unmatched[i].InstanceID = node.LikelyInstanceID
		}
	}
	matched, _ := MatchNodes(cloud, claimed, unmatched)
	maps.Copy(in.Nodes, matched)
}

// confirm queues a read by ID for each claim, and returns a notice for each whose last
// read failed.
func (r *Reconciler) confirm(p *poolState, suspects []Claim, answers map[lookup]answer) (notices []Notice) {
	lookups := make([]lookup, len(suspects))
	for i, claim := range suspects {
		lookups[i].claim = Claim{InstanceID: claim.InstanceID, ProviderID: claim.ProviderID, Scope: claim.Scope, Started: claim.Started}
		if err := answers[lookups[i]].err; err != nil {
			notices = append(notices, Notice{Reason: ConfirmFailed, InstanceID: claim.InstanceID, Message: fmt.Sprintf(
				"instance %s is not listed, but stays a member until it is known to be gone: %v", claim.InstanceID, err)})
		}
	}
	for _, l := range r.reader.want(&p.pool, lookups) {
		r.queueLookup(l, 0, false)
	}
	return notices
}

// track registers the pool's instances with the brake on mass removal.
func (r *Reconciler) track(p *poolState) {
	byScope := map[string][]gone.Instance{}
	for _, claim := range p.claims.byKey {
		byScope[claim.Scope] = append(byScope[claim.Scope], claim.instance())
	}
	r.reader.lists.Tracker().Track("pool "+p.pool.key(), func(scope string) []gone.Instance { return byScope[scope] })
}

// report hands over the plan, and those of its notices that are new.
func (r *Reconciler) report(p *poolState, plan Plan, dryRun bool) {
	r.options.OnPlan(plan)
	notices := slices.Clip(plan.Notices)
	if dryRun {
		for _, step := range plan.Add {
			notices = append(notices, step.notice(WouldAdd, fmt.Sprintf("would add %s: %s", step, step.Why)))
		}
		for _, step := range plan.Remove {
			notices = append(notices, step.notice(WouldRemove, fmt.Sprintf("would remove %s: %s", step, step.Why)))
		}
	}
	reported := make(map[Notice]bool, len(notices))
	for _, notice := range notices {
		if !p.reported[notice] && !reported[notice] {
			p.notify(notice)
		}
		reported[notice] = true
	}
	p.reported = reported
}
