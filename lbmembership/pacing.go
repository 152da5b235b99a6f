package lbmembership

import (
	"errors"
	"maps"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	// firstPause also gives a pool's reads time to show a write.
	firstPause           = 5 * time.Second
	longestOutboundPause = time.Minute
	longestInboundPause  = 5 * time.Minute
	// contestedAfter is how often in a row the same write succeeds before we
	// conclude that something else is undoing it.
	contestedAfter = 3
	// A member that was not written for this long starts afresh.
	forgiveAfter = 15 * time.Minute
)

// backoff is a pause that doubles. The zero value is due.
type backoff struct {
	tries int
	until time.Time
}

func (b backoff) due() bool { return !time.Now().Before(b.until) }

func (b backoff) next(longest time.Duration) backoff {
	return backoff{tries: b.tries + 1, until: time.Now().Add(min(firstPause<<min(b.tries, 16), longest))}
}

// history is what became of the latest writes of one member.
type history struct {
	last    write
	writing bool
	pause   backoff
	err     error
	// successes counts how often in a row the cloud accepted this same write.
	successes int
}

// repeats reports whether w is the same write again, with no reason to expect
// another outcome.
func (h *history) repeats(w write) bool {
	if h.last.remove != w.remove || h.last.InstanceID != w.InstanceID {
		return false
	}
	before, now := h.last.Member.Instance, w.Member.Instance
	return h.err == nil || w.Member.Template || before == nil || now == nil || before.State == now.State
}

// pacing keeps the writes of each member apart, by member key.
type pacing map[string]*history

// states returns the members that are being written, and those that wait to be
// tried again after a failure that a free slot would not cure.
func (p pacing) states() (writing, resting map[string]bool) {
	maps.DeleteFunc(p, func(_ string, h *history) bool { return !h.writing && time.Since(h.pause.until) > forgiveAfter })
	writing, resting = map[string]bool{}, map[string]bool{}
	for key, h := range p {
		if h.writing {
			writing[key] = true
		} else if h.err != nil && !h.pause.due() && !h.overQuota() {
			resting[key] = true
		}
	}
	return writing, resting
}

// start reports whether the write may go ahead now, and if so notes that it has.
func (p pacing) start(w write) bool {
	h := p[w.Member.Key]
	switch {
	case h != nil && h.writing:
		return false
	case h == nil || !h.repeats(w):
		p[w.Member.Key] = &history{last: w, writing: true}
		return true
	default:
		h.last, h.writing = w, h.pause.due()
		return h.writing
	}
}

// finish notes a write's outcome, and reports whether it is now contested.
func (p pacing) finish(w write, err error, role Role) (contested bool) {
	h := p[w.Member.Key]
	if err == nil {
		h.pause.tries = h.successes
		h.successes++
	}
	longest := longestInboundPause
	if role == Outbound && !w.remove {
		longest = longestOutboundPause
	}
	h.writing, h.err, h.pause = false, err, h.pause.next(longest)
	return err == nil && h.successes == contestedAfter
}

func (h *history) overQuota() bool { return errors.Is(h.err, providers.ErrQuota) }

// slotFreed lets the members that met a quota try again at once.
func (p pacing) slotFreed() {
	for _, h := range p {
		if h.overQuota() {
			h.pause.until = time.Now()
		}
	}
}
