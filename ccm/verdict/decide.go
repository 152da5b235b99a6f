package verdict

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// evidence is all that a verdict rests on. The functions in this file are pure.
type evidence struct {
	now     time.Time
	node    *v1.Node
	cluster providers.Selector
	// reading has only its Scope and ReadAt for a Node without a provider ID.
	reading inventory.Reading
	// The existing instances that match the Node in each way.
	byName, bySystemUUID, byAddress []*providers.Instance
	// witnessed is true if these credentials see some other Node's instance.
	witnessed bool
	// inOtherRegion is true if the Node's region label fits none of the instances.
	inOtherRegion bool
}

func (e evidence) verdict(answer Answer, reason Reason, format string, args ...any) Verdict {
	return Verdict{Answer: answer, Reason: reason, Message: fmt.Sprintf(format, args...), Scope: e.reading.Scope, ReadAt: e.reading.ReadAt}
}

func (e evidence) exists(reason Reason, instance *providers.Instance) Verdict {
	return Verdict{Answer: Exists, Reason: reason, Message: "the instance exists", Instance: instance, Scope: e.reading.Scope, ReadAt: e.reading.ReadAt}
}

func (e evidence) otherRegion() Verdict {
	return e.verdict(NotOurs, OtherScope, "the Node is labelled with region %q, where these credentials see no instance", e.node.Labels[v1.LabelTopologyRegion])
}

// succeeds reports whether an instance is younger than the Node and is not the
// machine that its kubelet ran on.
func succeeds(instance *providers.Instance, node *v1.Node) bool {
	uuid := systemUUID(node)
	return instance != nil && instance.Started.After(node.CreationTimestamp.Add(time.Second)) &&
		uuid != "" && len(instance.SystemUUIDs) > 0 && !slices.Contains(instance.SystemUUIDs, uuid)
}

// decideByID judges a Node that has a provider ID.
func decideByID(e evidence) Verdict {
	record, id := RecordOf(e.node), e.node.Spec.ProviderID
	instance, usurper := e.reading.Instance, e.reading.Usurper
	successor, silent := e.successor(), silentFor(e.node, e.now) > 0

	var v Verdict
	switch {
	case instance != nil && instance.State != providers.Deleted:
		return e.exists(FoundByID, instance)
	case usurper != nil && slices.Contains(usurper.SystemUUIDs, record.SystemUUID):
		// The record was made from a lagging read: its kubelet ran on this one.
		return e.exists(FoundByID, usurper)
	case instance != nil:
		v = e.verdict(Gone, Deleted, "the cloud reports instance %q as deleted", id)
	case record.isElsewhere(e.reading.Scope):
		return e.verdict(NotOurs, OtherScope, "instance %q was recorded in another account or region than %q; check the credentials", id, e.reading.Scope)
	case !record.exists() && e.now.Sub(e.node.CreationTimestamp.Time) < GracePeriod:
		return e.verdict(Unknown, TooYoung, "the cloud does not show instance %q, but may lag behind a Node this new", id)
	case !record.exists() && !e.witnessed:
		return e.verdict(Unknown, NoWitness, "%q shows neither instance %q nor any other Node's; check the credentials", e.reading.Scope, id)
	case !record.exists() && e.inOtherRegion:
		return e.otherRegion()
	case !silent && successor == nil:
		return e.verdict(Unknown, KubeletActive, "the cloud does not show instance %q, but the Node's kubelet still reports", id)
	case usurper != nil:
		v = e.verdict(Gone, NotFound, "the Node's instance is gone, and %q now names instance %s", id, usurper.ID)
	default:
		v = e.verdict(Gone, NotFound, "the cloud reports instance %q as not found", id)
	}
	v.Successor, v.Adopted = successor, successor != nil || SystemUUIDChanged(e.node)
	v.Silent, v.MaybeAdopted = silent, !record.exists() && e.mayHideAnAdoption()
	return v
}

// mayHideAnAdoption reports whether the kubelet that last reported for a Node
// without a record could be a namesake's, which has since frozen or been cut off.
func (e evidence) mayHideAnAdoption() bool {
	if uuid := systemUUID(e.node); uuid != "" && strings.HasSuffix(strings.ToLower(e.node.Spec.ProviderID), uuid) {
		return false
	}
	// A list may lack a namesake that is this new.
	return silentFor(e.node, e.now) < LongSilence ||
		slices.ContainsFunc(e.byName, func(namesake *providers.Instance) bool { return len(namesake.SystemUUIDs) == 0 })
}

// successor returns the other live instance whose kubelet now reports for the
// Node. A restored disk keeps its node name whatever the instance is called.
func (e evidence) successor() *providers.Instance {
	for _, namesake := range slices.Concat(e.byName, e.bySystemUUID, []*providers.Instance{e.reading.Usurper}) {
		if namesake == nil || namesake.ID == RecordOf(e.node).InstanceID {
			continue
		}
		// Where the API does not tell system UUIDs, the change must do.
		if slices.Contains(namesake.SystemUUIDs, systemUUID(e.node)) || len(namesake.SystemUUIDs) == 0 && SystemUUIDChanged(e.node) {
			return namesake
		}
	}
	return nil
}

// decideByName judges a Node that has no provider ID.
func decideByName(e evidence) Verdict {
	name, silence := e.node.Name, silentFor(e.node, e.now)
	named, addressed := e.ours(e.byName), e.ours(e.byAddress)
	switch {
	case len(e.bySystemUUID) == 1 && slices.Contains(e.byName, e.bySystemUUID[0]):
		return e.exists(FoundByName, e.bySystemUUID[0])
	case len(e.bySystemUUID) == 1:
		return e.exists(FoundBySystemUUID, e.bySystemUUID[0])
	case len(named) == 1:
		return e.exists(FoundByName, named[0])
	case len(named) > 1:
		return e.verdict(Unknown, Ambiguous, "the name %q fits %s; give the kubelet a provider ID", name, describe(named))
	case len(addressed) == 1 && silence == 0:
		// A silent Node's address may have gone to another machine since.
		return e.exists(FoundByAddress, addressed[0])
	case len(e.byName) > 0:
		return e.verdict(Unknown, Ambiguous, "the name %q fits only %s, outside the cluster; tag it, or give the kubelet a provider ID", name, describe(e.byName))
	case len(e.byAddress)+len(e.bySystemUUID) > 0:
		return e.verdict(Unknown, Ambiguous, "no instance is named %q, but its address or system UUID fits %s; give the kubelet a provider ID",
			name, describe(slices.Concat(e.byAddress, e.bySystemUUID)))
	case e.witnessed && e.inOtherRegion:
		return e.otherRegion()
	case silence < LongSilence:
		return e.verdict(Unknown, KubeletActive, "no instance matches %q, but its kubelet reported within %s; give the kubelet a provider ID", name, LongSilence)
	case !e.witnessed:
		return e.verdict(Unknown, NoWitness, "%q shows no instance for %q nor for any other Node; check the credentials", e.reading.Scope, name)
	}
	return e.verdict(Gone, NoMatch, "no instance matches %q by name, address or system UUID, and its kubelet has been silent for over %s", name, LongSilence)
}

// ours drops strangers, whose names and addresses may repeat the cluster's.
// One that the Node names by its ID is no stranger.
func (e evidence) ours(instances []*providers.Instance) []*providers.Instance {
	return slices.DeleteFunc(slices.Clone(instances), func(instance *providers.Instance) bool {
		return !e.cluster.Matches(instance) && nodename.FirstLabel(e.node.Name) != instance.ID
	})
}

func describe(instances []*providers.Instance) string {
	const most = 3
	var ids []string
	for _, instance := range instances[:min(len(instances), most)] {
		ids = append(ids, instance.ID)
	}
	if len(instances) > most {
		ids = append(ids, fmt.Sprintf("%d more", len(instances)-most))
	}
	return strings.Join(ids, ", ")
}

// silentFor returns how long the Node's kubelet has been silent, or zero if it
// still reports. Ready=False is a kubelet speaking, unless that report is old.
func silentFor(node *v1.Node, now time.Time) time.Duration {
	ready := controller.ReadyCondition(node)
	since := func(t time.Time) time.Duration { return min(now.Sub(t), now.Sub(node.CreationTimestamp.Time)) }
	if ready.Status == v1.ConditionUnknown {
		// Not the heartbeat: a healthy kubelet renews that only every few minutes.
		return max(since(ready.LastTransitionTime.Time), 1)
	}
	if quiet := since(ready.LastHeartbeatTime.Time); ready.Status != v1.ConditionTrue && quiet >= LongSilence {
		return quiet
	}
	return 0
}
