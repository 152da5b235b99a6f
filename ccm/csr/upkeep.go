package csr

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/ccm/verdict"
	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	pruneInterval = time.Hour
	// entriesPerPass keeps a large cluster's first entries from delaying approvals.
	entriesPerPass = 20
)

func (c *Controller) keepLedger(ctx context.Context) error {
	err := c.enterRegistered(ctx)
	if time.Since(c.prunedAt) > pruneInterval {
		c.prunedAt = time.Now()
		err = errors.Join(err, c.prune(ctx))
	}
	return err
}

// enterRegistered adds the instances that joined without our approval, so that
// deleting their Node does not open their name to another request.
func (c *Controller) enterRegistered(ctx context.Context) error {
	nodes, _ := c.reviewer.nodes.List(labels.Everything()) // a cache's List cannot fail
	admitted, left := admissionsOnce(ctx, c.reviewer.ledger), entriesPerPass
	entered := make(map[string]bool, len(nodes))
	defer func() { c.entered = entered }()
	for _, node := range nodes {
		record := verdict.RecordOf(node)
		if record.InstanceID == "" || c.entered[record.InstanceID] {
			entered[record.InstanceID] = true
			continue
		}
		all, err := admitted()
		if err != nil {
			return err
		}
		if _, known := all.byInstance[record.InstanceID]; !known {
			if left--; left < 0 {
				continue
			}
			if err := c.reviewer.ledger.write(ctx, admission{
				instanceID: record.InstanceID, providerID: node.Spec.ProviderID, scope: record.ScopeDigest, nodeName: node.Name, at: node.CreationTimestamp.Time,
			}); err != nil {
				return err
			}
		}
		entered[record.InstanceID] = true
	}
	return nil
}

// prune forgets the admissions of instances that are gone.
func (c *Controller) prune(ctx context.Context) error {
	admitted, err := c.reviewer.ledger.read(ctx)
	if err != nil || len(admitted.byInstance) == 0 {
		return err
	}
	snapshot, err := c.reviewer.inventory.Snapshot(ctx, listMaxAge)
	if err != nil {
		return err
	}
	var failures []error
	for _, a := range admitted.byInstance {
		listed := snapshot.Find(inventory.Ref{ProviderID: a.providerID, InstanceID: a.instanceID}).Instance
		if listed != nil && listed.State != providers.Deleted || time.Since(a.at) < c.reviewer.window {
			continue
		}
		gone, err := c.reviewer.isGone(ctx, a)
		if gone {
			err = c.reviewer.ledger.forget(ctx, a)
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}
