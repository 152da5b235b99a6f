package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/ccm"
	"github.com/cloudhook-dev/cloudhook/ccm/config"
	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
)

const (
	teamLabel = "example.com/team"
	interval  = 30 * time.Second
)

// teamLabeller copies each server's "team" metadata to a label on its Node.
type teamLabeller struct {
	env       controller.Env
	inventory *inventory.Inventory
	nodes     corelisters.NodeLister
}

func newTeamLabeller(env controller.Env, inv *inventory.Inventory, _ *config.Config) (ccm.Runner, error) {
	// Informers are asked for here, and started by the manager.
	return &teamLabeller{env, inv, env.Informers.Core().V1().Nodes().Lister()}, nil
}

func (l *teamLabeller) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		nodes, err := l.nodes.List(labels.Everything())
		for _, node := range nodes {
			err = errors.Join(err, l.label(ctx, node))
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Not every Node has its team; will try again")
		}
	}, interval)
}

func (l *teamLabeller) label(ctx context.Context, node *v1.Node) error {
	if node.Spec.ProviderID == "" || controller.IsExempt(node) {
		return nil
	}
	// The inventory shares its reads and its call budget among all controllers.
	instance, err := l.inventory.Get(ctx, node.Spec.ProviderID, interval)
	if err != nil {
		return fmt.Errorf("find the instance of Node %s: %w", node.Name, err)
	}
	team := instance.Tags["team"]
	if team == node.Labels[teamLabel] || validation.IsValidLabelValue(team) != nil {
		return nil
	}
	// The UID keeps the label off a namesake that has replaced the Node.
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q, "labels": {%q: %q}}}`, node.UID, teamLabel, team)
	_, err = l.env.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
