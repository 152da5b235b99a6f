// Package pools runs package lbmembership in a cluster: it adds what the Nodes
// say, keeps the claims in ConfigMaps, and reports in Events and metrics.
//
// A fork that fills its pools from Services can use [KeepOutbound] instead.
package pools

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/lbmembership"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// maxEventLength is what the API server allows in an Event's note.
const maxEventLength = 1024

// Options configure a [Controller].
type Options struct {
	// Pools are the only ones that are touched.
	Pools []lbmembership.Pool
	// Cluster selects the cluster's instances. Empty means the inventory's.
	Cluster providers.Selector
}

// Controller keeps the configured pools filled.
type Controller struct {
	env        controller.Env
	pools      []lbmembership.Pool
	reconciler *lbmembership.Reconciler
	nodes      corelisters.NodeLister
	synced     cache.InformerSynced
	logger     klog.Logger
}

// New returns a controller that needs to list and watch Nodes, and to get,
// create and update one ConfigMap for each pool.
func New(env controller.Env, inv *inventory.Inventory, options Options) (*Controller, error) {
	registerMetrics()
	if options.Cluster.IsEmpty() {
		options.Cluster = inv.Cluster()
	}
	informer := env.Informers.Core().V1().Nodes()
	c := &Controller{env: env, pools: options.Pools, nodes: informer.Lister(), synced: informer.Informer().HasSynced}
	var err error
	c.reconciler, err = lbmembership.NewReconciler(inv, lbmembership.Options{
		Pools:    options.Pools,
		Cluster:  options.Cluster,
		Nodes:    c.listNodes,
		Store:    configMapStore{env.Client.CoreV1().ConfigMaps(env.Namespace)},
		Paused:   c.paused,
		DryRun:   func() bool { return env.Mode() != controller.On },
		OnPlan:   observePlan,
		OnNotice: c.announce,
	})
	if err != nil {
		return nil, err
	}
	_, err = informer.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { c.reconciler.Wake() },
		UpdateFunc: c.wakeIfChanged,
		DeleteFunc: func(any) { c.reconciler.Wake() },
	})
	if err != nil {
		return nil, fmt.Errorf("watch Nodes: %w", err)
	}
	return c, nil
}

// Run works until ctx ends, and returns when all its goroutines have.
func (c *Controller) Run(ctx context.Context) {
	c.logger = klog.FromContext(ctx)
	// An empty cache would read as a cluster with no excluded Nodes.
	if !cache.WaitForCacheSync(ctx.Done(), c.synced) {
		return
	}
	for _, pool := range c.pools {
		startCounters(pool)
		defer dropGauges(pool)
	}
	c.reconciler.Run(ctx)
}

func (c *Controller) paused() bool {
	if c.env.Mode() != controller.Off {
		return false
	}
	// Stale figures would keep alerts firing, or hide the need for one.
	for _, pool := range c.pools {
		dropGauges(pool)
	}
	return true
}

func (c *Controller) wakeIfChanged(before, after any) {
	if NodeOf(before.(*v1.Node)) != NodeOf(after.(*v1.Node)) {
		c.reconciler.Wake()
	}
}

func (c *Controller) listNodes() []lbmembership.Node {
	nodes, _ := c.nodes.List(labels.Everything()) // a cache's List cannot fail
	return nodesOf(nodes)
}

// announce puts the Event on the Node if there is one, else on the pool's ConfigMap.
func (c *Controller) announce(pool lbmembership.Pool, notice lbmembership.Notice) {
	observeNotice(pool, notice)
	object := &v1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: c.env.Namespace, Name: configMapName(pool)}
	if node, err := c.nodes.Get(notice.Node); err == nil {
		object = &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
	}
	eventType := v1.EventTypeNormal
	if notice.Reason.IsWarning() {
		eventType = v1.EventTypeWarning
		c.logger.Error(nil, notice.Message, "pool", pool.String(), "reason", notice.Reason)
	} else {
		c.logger.Info(notice.Message, "pool", pool.String(), "reason", notice.Reason)
	}
	message := fmt.Sprintf("Pool %s: %s", pool, notice.Message)
	c.env.Recorder.Event(object, eventType, string(notice.Reason), strings.ToValidUTF8(message[:min(len(message), maxEventLength)], ""))
}
