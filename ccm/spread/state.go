package spread

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/cloudhook-dev/cloudhook/ccm/internal/workload"
)

// The state is not kept on the workloads, since the right to write to them is
// the right to run any pod.
const (
	stateName = "cloudhook-spread"
	stateKey  = "workloads.json"
)

type phase string

const (
	spreading phase = "spreading" // looking for a pod to move
	replacing phase = "replacing" // waiting for an evicted pod's replacement
	halted    phase = "halted"    // an eviction did not help; until the nodes change
	resting   phase = "resting"   // nothing to move; until there is a new node
)

// progress is what is remembered of one workload across restarts.
type progress struct {
	UID   types.UID `json:"uid,omitempty"`
	Phase phase     `json:"phase"`
	// Nodes were eligible, and had settled, when Phase was entered.
	Nodes    nodeSet  `json:"nodes"`
	Eviction eviction `json:"eviction,omitzero"`
}

// eviction is the last one asked for, with the spread that it should improve.
type eviction struct {
	Pod      string    `json:"pod"`
	UID      types.UID `json:"uid"`
	At       time.Time `json:"at"`
	Node     string    `json:"node"`
	OnNode   int       `json:"onNode"`
	Replicas int       `json:"replicas"`
	Crowding int       `json:"crowding"`
}

// helped compares the spread after an eviction with that before it.
func (e eviction) helped(now replicaSet) bool {
	if len(now) != e.Replicas {
		// The workload was scaled meanwhile, so crowding does not compare.
		return now.perNode()[e.Node] < e.OnNode
	}
	return now.crowding() < e.Crowding
}

// on returns the progress once the eligible nodes have settled as given.
func (p progress) on(nodes nodeSet) progress {
	if p.Phase == replacing || p.Nodes == nodes {
		return p
	}
	if p.Phase != resting || nodes.grewFrom(p.Nodes) {
		p.Phase = spreading
	}
	p.Nodes = nodes
	return p
}

// state is one read of the ConfigMap. Its resource version keeps two writers apart.
type state struct {
	client    corev1.ConfigMapInterface
	stored    *v1.ConfigMap
	workloads map[string]progress
}

func loadState(ctx context.Context, client corev1.ConfigMapInterface) (*state, error) {
	s := &state{client: client}
	stored, err := client.Get(ctx, stateName, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("read ConfigMap %s: %w", stateName, err)
	}
	if err == nil {
		s.stored = stored
		if s.workloads, err = parseState(stored.Data[stateKey]); err != nil {
			return nil, fmt.Errorf("ConfigMap %s/%s is damaged; delete it to start afresh: %w", stored.Namespace, stateName, err)
		}
	}
	if s.workloads == nil {
		s.workloads = map[string]progress{}
	}
	return s, nil
}

func parseState(text string) (workloads map[string]progress, err error) {
	if text != "" {
		err = json.Unmarshal([]byte(text), &workloads)
	}
	return workloads, err
}

// of treats a workload that is new to us as one whose nodes have all just come.
func (s *state) of(w workload.Workload) progress {
	if known, found := s.workloads[w.Name.String()]; found && known.UID == w.UID {
		return known
	}
	return progress{UID: w.UID, Phase: spreading}
}

func (s *state) set(w workload.Workload, p progress) { s.workloads[w.Name.String()] = p }

// save writes only what has changed.
func (s *state) save(ctx context.Context) error {
	text, err := json.Marshal(s.workloads)
	if err != nil {
		return fmt.Errorf("encode the state: %w", err)
	}
	next := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: stateName}, Data: map[string]string{stateKey: string(text)}}
	switch {
	case s.stored == nil && len(s.workloads) == 0, s.stored != nil && s.stored.Data[stateKey] == string(text):
		return nil
	case s.stored == nil:
		next, err = s.client.Create(ctx, next, metav1.CreateOptions{})
	default:
		next.ObjectMeta = s.stored.ObjectMeta
		next, err = s.client.Update(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write ConfigMap %s: %w", stateName, err)
	}
	s.stored = next
	return nil
}
