package verdict

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// NodeLister is the part of client-go's Node lister that a [Judge] needs.
type NodeLister interface {
	List(selector labels.Selector) ([]*v1.Node, error)
}

// Judge gathers the evidence for verdicts. It is safe for concurrent use.
type Judge struct {
	inventory *inventory.Inventory
	nodes     NodeLister
	traits    providers.Traits

	mu sync.Mutex
	// The search for a witness is over all Nodes, so it is made once a list.
	searchedAt time.Time
	witnessed  bool
}

// NewJudge returns a judge. nodes lets it check that the credentials see other
// Nodes' instances before it trusts them about one.
func NewJudge(inv *inventory.Inventory, nodes NodeLister) *Judge {
	return &Judge{inventory: inv, nodes: nodes, traits: inv.Cloud().Traits()}
}

// Assess judges by reads that are at most maxAge old. It is cheap enough to
// call for every Node, but its Gone is no ground to remove anything.
func (j *Judge) Assess(ctx context.Context, node *v1.Node, maxAge time.Duration) Verdict {
	for key, value := range j.traits.UnmanagedLabels {
		if actual, labelled := node.Labels[key]; labelled && strings.EqualFold(actual, value) {
			return Verdict{Answer: NotOurs, Reason: Unmanaged, Message: fmt.Sprintf("the Node is labelled %s=%s", key, value)}
		}
	}
	// What was read before this Node existed may be about its predecessor.
	maxAge = min(maxAge, time.Since(node.CreationTimestamp.Time))

	gather, decide := j.gatherByID, decideByID
	if node.Spec.ProviderID == "" {
		gather, decide = j.gatherByName, decideByName
	}
	e := evidence{now: time.Now(), node: node, cluster: j.inventory.Cluster()}
	switch err := gather(ctx, &e, maxAge); {
	case errors.Is(err, providers.ErrForeign):
		return Verdict{Answer: NotOurs, Reason: OtherProvider, Message: err.Error()}
	case errors.Is(err, providers.ErrMalformedID):
		return Verdict{Answer: Unknown, Reason: MalformedID, Message: err.Error(), Err: err}
	case err != nil:
		return Verdict{Answer: Unknown, Reason: CloudError, Message: err.Error(), Err: err}
	}
	return decide(e)
}

// Confirm is like Assess, but says Gone only on a read made during this call.
func (j *Judge) Confirm(ctx context.Context, node *v1.Node) Verdict {
	start := time.Now()
	v := j.Assess(ctx, node, Freshness)
	// Without a record, the verdict also rests on searches that ReadAt does not date.
	if v.Answer == Gone && (!v.ReadAt.After(start) || !RecordOf(node).exists()) {
		return j.Assess(ctx, node, 0)
	}
	return v
}

func (j *Judge) gatherByID(ctx context.Context, e *evidence, maxAge time.Duration) error {
	record := RecordOf(e.node)
	ref := inventory.Ref{ProviderID: e.node.Spec.ProviderID, InstanceID: record.InstanceID}
	if _, err := j.inventory.Cloud().ParseProviderID(ref.ProviderID); err != nil {
		return err
	}
	scope, err := j.inventory.Scope(ctx)
	if err != nil {
		return err
	}
	if record.isElsewhere(scope) {
		// Not-found would prove nothing here, so a read by ID would be wasted.
		snapshot, err := j.inventory.Snapshot(ctx, max(maxAge, Freshness))
		if err != nil {
			return err
		}
		if e.reading = snapshot.Find(ref); e.reading.Instance == nil || e.reading.Instance.State == providers.Deleted {
			e.reading = inventory.Reading{Scope: scope, ReadAt: snapshot.ReadAt}
		}
		return nil
	}

	if e.reading, err = j.inventory.Find(ctx, ref, maxAge); err != nil {
		return err
	}
	if j.traits.ReusesProviderIDs && !record.exists() && succeeds(e.reading.Instance, e.node) {
		e.reading.Instance, e.reading.Usurper = nil, e.reading.Instance
	}
	if instance := e.reading.Instance; instance != nil && instance.State != providers.Deleted {
		return nil
	}
	if record.exists() && silentFor(e.node, e.now) > 0 && !SystemUUIDChanged(e.node) {
		return nil // nobody has adopted it, so a list has nothing to add
	}
	return j.gatherAboutAbsence(ctx, e, maxAge)
}

// gatherAboutAbsence finds who else may be behind a Node whose instance is missing.
func (j *Judge) gatherAboutAbsence(ctx context.Context, e *evidence, maxAge time.Duration) error {
	snapshot, err := j.inventory.Snapshot(ctx, Freshness)
	if err != nil {
		return err
	}
	uuid := systemUUID(e.node)
	e.byName, e.bySystemUUID = snapshot.Named(e.node.Name), snapshot.WithSystemUUID(uuid)
	if RecordOf(e.node).exists() {
		return nil
	}
	e.witnessed = snapshot.Scope == e.reading.Scope && j.seesOtherNodes(snapshot, e.node)
	e.inOtherRegion = isInOtherRegion(e.node, snapshot)
	if err := j.locate(ctx, e, maxAge); err != nil {
		return err
	}
	if j.traits.ReusesProviderIDs && len(e.bySystemUUID) == 1 {
		// A successor would have the same provider ID, so this is a move.
		e.reading.Instance, e.reading.Usurper = e.bySystemUUID[0], nil
	}
	return nil
}

// locate looks for the kubelet's machine beyond the list, which may be partial.
func (j *Judge) locate(ctx context.Context, e *evidence, maxAge time.Duration) error {
	if len(e.bySystemUUID) > 0 {
		return nil
	}
	located, err := j.inventory.Locate(ctx, systemUUID(e.node), maxAge)
	if located != nil {
		e.bySystemUUID = []*providers.Instance{located}
	}
	return err
}

func isInOtherRegion(node *v1.Node, snapshot *inventory.Snapshot) bool {
	region := node.Labels[v1.LabelTopologyRegion]
	return region != "" && !snapshot.HasRegion(region)
}

func (j *Judge) gatherByName(ctx context.Context, e *evidence, maxAge time.Duration) error {
	snapshot, err := j.inventory.Snapshot(ctx, maxAge)
	if err != nil {
		return err
	}
	if providers.IsUrgent(ctx) && !snapshot.ReadAt.After(e.now) && len(snapshot.Named(e.node.Name)) == 0 {
		// A joining node's instance may have appeared since.
		if snapshot, err = j.inventory.Snapshot(ctx, 0); err != nil {
			return err
		}
	}
	uuid := systemUUID(e.node)
	e.reading = inventory.Reading{Scope: snapshot.Scope, ReadAt: snapshot.ReadAt}
	e.byName, e.bySystemUUID = snapshot.Named(e.node.Name), snapshot.WithSystemUUID(uuid)
	for _, ip := range addressesOf(e.node) {
		for _, instance := range snapshot.WithAddress(ip) {
			if !slices.Contains(e.byAddress, instance) {
				e.byAddress = append(e.byAddress, instance)
			}
		}
	}
	e.witnessed, e.inOtherRegion = len(e.byName) == 0 && j.seesOtherNodes(snapshot, e.node), isInOtherRegion(e.node, snapshot)
	if len(e.byName) > 0 && !providers.IsUrgent(ctx) {
		return nil
	}
	return j.locate(ctx, e, maxAge)
}

func addressesOf(node *v1.Node) []string {
	ips := strings.Split(node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr], ",")
	for _, address := range node.Status.Addresses {
		ips = append(ips, address.Address)
	}
	return ips
}

func (j *Judge) seesOtherNodes(snapshot *inventory.Snapshot, judged *v1.Node) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.searchedAt.Equal(snapshot.ReadAt) {
		return j.witnessed
	}
	nodes, err := j.nodes.List(labels.Everything())
	if err != nil || len(nodes) == 0 {
		return false
	}
	j.searchedAt = snapshot.ReadAt
	j.witnessed = slices.ContainsFunc(nodes, func(node *v1.Node) bool {
		if node.Name == judged.Name {
			return false
		}
		if node.Spec.ProviderID == "" {
			// A name alone may repeat in the wrong account.
			return len(snapshot.WithSystemUUID(systemUUID(node))) > 0
		}
		return snapshot.WithProviderID(node.Spec.ProviderID) != nil
	})
	return j.witnessed
}
