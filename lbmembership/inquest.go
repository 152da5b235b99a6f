package lbmembership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	concurrentInquests = 4
	longestRecheck     = time.Minute
	// verdictLifetime is how long a confirmation counts as fresh.
	verdictLifetime = 2 * time.Minute
	// outboundLinger is how long a dead outbound member stays if its slot is not
	// needed. It does no harm, whereas a successor that has taken over its
	// address or NIC, and is not yet listed, would lose its way out.
	outboundLinger = time.Minute
)

// inquest is the question whether one claimed instance is gone.
type inquest struct {
	open  bool
	pause backoff
	err   error
	// firstGone and lastGone are zero unless the latest answer was that it is.
	firstGone, lastGone time.Time
	// successor is the ID of the instance that now has its provider ID.
	successor string
}

// gone returns the instances whose members may be removed. Their confirmation
// must precede the list, so that the list shows who has their addresses now.
func (w *worker) gone(in *Input, role Role) map[string]bool {
	gone := map[string]bool{}
	linger := role == Outbound && !w.crowded()
	for id, q := range w.inquests {
		isSuccessor := func(instance *providers.Instance) bool { return instance.ID == q.successor }
		switch {
		case q.firstGone.IsZero(), q.firstGone.After(w.survey.insisted), in.Now.Sub(q.lastGone) > verdictLifetime:
		case linger && in.Now.Sub(q.firstGone) < outboundLinger:
		case q.successor != "" && !slices.ContainsFunc(in.Instances, isSuccessor):
		default:
			gone[id] = true
		}
	}
	return gone
}

// investigate asks about the suspects in the background, and returns notices
// for those that the cloud has given no answer about.
func (w *worker) investigate(ctx context.Context, suspects []Claim) []Notice {
	var notices []Notice
	inquests := make(map[string]*inquest, len(suspects))
	for _, claim := range suspects {
		if inquests[claim.InstanceID] != nil {
			continue
		}
		q := w.inquests[claim.InstanceID]
		if q == nil {
			q = &inquest{}
		}
		inquests[claim.InstanceID] = q
		if q.err != nil {
			notices = append(notices, Notice{Reason: ConfirmFailed, InstanceID: claim.InstanceID, Message: fmt.Sprintf(
				"instance %s is not listed, but stays a member until it is known to be gone: %v", claim.InstanceID, q.err)})
		}
		if !q.open && q.pause.due() {
			w.openInquest(ctx, q, claim)
		}
	}
	// A question that is still waiting for its turn keeps its place.
	for id, q := range w.inquests {
		if q.open {
			inquests[id] = q
		}
	}
	w.inquests = inquests
	return notices
}

func (w *worker) openInquest(ctx context.Context, q *inquest, claim Claim) {
	q.open = true
	w.openInquests++
	w.inBackground(func() func() bool {
		gone, successor, err := w.ask(ctx, claim)
		answered := time.Now()
		return func() bool {
			w.openInquests--
			q.open, q.err, q.successor, q.pause = false, err, successor, q.pause.next(longestRecheck)
			switch {
			case !gone:
				q.firstGone, q.lastGone = time.Time{}, time.Time{}
			case q.firstGone.IsZero():
				q.firstGone, q.lastGone, q.pause.until = answered, answered, answered.Add(longestRecheck)
				w.newlyGone = true
			default:
				q.lastGone, q.pause.until = answered, answered.Add(longestRecheck)
			}
			// Waiting for the last answer lets them share one list and one
			// write. If that answer is slow, the next poll takes the others.
			if w.openInquests > 0 || !w.newlyGone {
				return false
			}
			w.survey.insist, w.newlyGone = true, false
			return true
		}
	})
}

// ask runs outside the worker's goroutine.
func (w *worker) ask(ctx context.Context, claim Claim) (gone bool, successor string, err error) {
	if err := w.inquestSlots.Acquire(ctx, 1); err != nil {
		return false, "", err
	}
	defer w.inquestSlots.Release(1)
	if gone, err = claim.Gone(ctx, w.source); !gone {
		return false, "", err
	}
	switch heir, err := w.source.Get(ctx, claim.ProviderID, 0); {
	case errors.Is(err, providers.ErrNotFound):
		return true, "", nil
	case err != nil:
		return false, "", err
	case heir.State == providers.Deleted:
		return true, "", nil
	default:
		return heir.ID != claim.InstanceID, heir.ID, nil
	}
}
