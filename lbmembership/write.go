package lbmembership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
)

// write is a step and its direction.
type write struct {
	Step
	remove bool
}

func (w write) failure(err error) error {
	if w.remove {
		return fmt.Errorf("remove %s: %w", w.Step, err)
	}
	return fmt.Errorf("add %s: %w", w.Step, err)
}

// startWrites applies, in the background, those of the plan's steps that are due.
func (w *worker) startWrites(ctx context.Context, pool providers.Pool, plan Plan) {
	var writes []write
	var change providers.Change
	if w.ledger.allowsAdding(plan.Role) {
		for _, step := range plan.Add {
			if add := (write{Step: step}); w.pacing.start(add) {
				writes, change.Add = append(writes, add), append(change.Add, step.Member)
			}
		}
	} else if len(plan.Add) > 0 {
		// Adding comes before removing.
		return
	}
	for _, step := range plan.Remove {
		if remove := (write{Step: step, remove: true}); w.pacing.start(remove) {
			writes, change.Remove = append(writes, remove), append(change.Remove, step.Member)
		}
	}
	if len(writes) == 0 {
		return
	}
	missingSince := w.missingSince
	w.inBackground(func() func() bool {
		writeCtx, cancel := context.WithTimeout(w.source.Budgeted(ctx), writeTimeout)
		defer cancel()
		failures := map[string]error{}
		for _, failure := range pool.Apply(writeCtx, change) {
			failures[failure.Member.Key] = failure.Err
		}
		finished := time.Now()
		return func() (progress bool) {
			freed := false
			for _, write := range writes {
				err := failures[write.Member.Key]
				// Unlike a fault, an instance that cannot join is a lasting condition.
				alreadySaid := errors.Is(err, providers.ErrUnsuitable) && errors.Is(w.pacing[write.Member.Key].err, providers.ErrUnsuitable)
				contested := w.pacing.finish(write, err, plan.Role)
				if err == nil {
					progress, freed = true, freed || write.remove
					w.ledger.written(write, plan.Role)
					w.noteSuccess(write, finished.Sub(missingSince[write.Member.Key]), contested)
				} else if ctx.Err() == nil && !alreadySaid {
					w.noteFailure(write, err)
				}
			}
			if freed {
				w.pacing.slotFreed()
			}
			return progress
		}
	})
}

func (w *worker) noteSuccess(write write, waited time.Duration, contested bool) {
	verb := "added"
	notice := write.notice(Added, "")
	if write.remove {
		verb, notice.Reason = "removed", Removed
	} else {
		notice.Waited = waited
		delete(w.missingSince, write.Member.Key)
	}
	notice.Message = fmt.Sprintf("%s %s: %s", verb, write.Step, write.Why)
	w.options.OnNotice(w.pool, notice)
	if contested {
		w.options.OnNotice(w.pool, write.notice(Contested, fmt.Sprintf(
			"%s was %s %d times in a row, so something else is undoing it and we are slowing down: find it in the cloud's audit log, and leave the pool to one controller",
			write.Step, verb, contestedAfter)))
	}
}

func (w *worker) noteFailure(write write, err error) {
	reason := AddFailed
	if write.remove {
		reason = RemoveFailed
	}
	w.options.OnNotice(w.pool, write.notice(reason, write.failure(err).Error()))
}
