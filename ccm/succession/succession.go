// Package succession retires the Nodes of instances that are confirmed gone, so
// that they leave nothing behind and a machine of the same name can take over.
//
// A retirement keeps new pods off, marks the Node out of service, removes its
// pods, waits for its volumes to detach and deletes it. A Node that another
// machine has adopted is never marked out of service, and its pods stop
// gracefully.
package succession

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/ccm/verdict"
)

const (
	// scanInterval paces both the search for gone instances and every retry.
	scanInterval = 2 * time.Second
	syncTimeout  = 2 * time.Minute
	workers      = 4
	byNode       = "cloudhook-node"
)

// Options configure a [Controller]. Zero values take the defaults.
type Options struct {
	// RetirementsPerMinute limits how many begin (default 30). Nodes whose
	// successor is waiting have a second allowance of the same size.
	RetirementsPerMinute int
	// DetachTimeout bounds the wait for volumes to detach (default 2 minutes).
	DetachTimeout time.Duration
	// OwnPod is the pod that this controller runs in, if any.
	OwnPod types.NamespacedName
}

// Controller retires Nodes. While it runs, nothing else in the same program
// should delete them: see ccm.Options.KeepNodes.
type Controller struct {
	env         controller.Env
	options     Options
	inventory   *inventory.Inventory
	judge       *verdict.Judge
	nodes       corelisters.NodeLister
	attachments cache.Indexer
	synced      []cache.InformerSynced

	// Adopted Nodes have a queue of their own, so that the loss of a zone does
	// not keep a new machine waiting.
	suspects, adopted         workqueue.TypedInterface[string]
	retirements, replacements *rate.Limiter

	// departed holds a departure by Node name; reported, by Node UID, the
	// reason that was last given for doing nothing.
	departed, reported sync.Map
}

// New returns a controller. It needs to get, list, watch, update and delete
// Nodes, list and delete pods, and list and watch VolumeAttachments.
func New(env controller.Env, inv *inventory.Inventory, options Options) (*Controller, error) {
	registerMetrics()
	options.RetirementsPerMinute = cmp.Or(options.RetirementsPerMinute, 30)
	options.DetachTimeout = cmp.Or(options.DetachTimeout, 2*time.Minute)
	allowance := func() *rate.Limiter {
		return rate.NewLimiter(rate.Limit(options.RetirementsPerMinute)/60, options.RetirementsPerMinute)
	}
	nodes, attachments := env.Informers.Core().V1().Nodes(), env.Informers.Storage().V1().VolumeAttachments().Informer()
	c := &Controller{
		env:          env,
		options:      options,
		inventory:    inv,
		judge:        verdict.NewJudge(inv, nodes.Lister()),
		nodes:        nodes.Lister(),
		attachments:  attachments.GetIndexer(),
		synced:       []cache.InformerSynced{nodes.Informer().HasSynced, attachments.HasSynced},
		retirements:  allowance(),
		replacements: allowance(),
	}
	if err := attachments.AddIndexers(cache.Indexers{byNode: func(object any) ([]string, error) {
		return []string{object.(*storagev1.VolumeAttachment).Spec.NodeName}, nil
	}}); err != nil {
		return nil, fmt.Errorf("index VolumeAttachments: %w", err)
	}
	if _, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: c.noteDeparture}); err != nil {
		return nil, fmt.Errorf("watch Nodes: %w", err)
	}
	return c, nil
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), c.synced...) {
		return
	}
	c.suspects, c.adopted = workqueue.NewTyped[string](), workqueue.NewTyped[string]()
	var running wait.Group
	for _, queue := range []workqueue.TypedInterface[string]{c.suspects, c.adopted} {
		for range workers {
			running.Start(func() { c.work(ctx, queue) })
		}
	}
	wait.UntilWithContext(ctx, c.scan, scanInterval)
	c.suspects.ShutDown()
	c.adopted.ShutDown()
	running.Wait()
}

// scan queues the Nodes that may have lost their instance. A Ready Node on its
// recorded machine has not, so a healthy cluster costs no calls.
func (c *Controller) scan(context.Context) {
	off := c.env.Mode() == controller.Off
	nodes, _ := c.nodes.List(labels.Everything()) // a cache's List cannot fail
	retiring := 0
	for _, node := range nodes {
		if isMarked(node) {
			retiring++
		}
		switch {
		case isMarked(node) && controller.IsExempt(node):
			c.adopted.Add(node.Name) // in any mode, and without delay
		case off:
		case verdict.SystemUUIDChanged(node):
			c.adopted.Add(node.Name)
		case isMarked(node), !controller.IsReady(node), node.Spec.ProviderID != "" && verdict.RecordOf(node).SystemUUID == "":
			c.suspects.Add(node.Name)
		}
	}
	retiringNodes.Set(float64(retiring))
	c.departed.Range(func(name, _ any) bool {
		c.adopted.Add(name.(string))
		return true
	})
}

func (c *Controller) work(ctx context.Context, queue workqueue.TypedInterface[string]) {
	for {
		name, shutDown := queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		if err := c.sync(ctx, name); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Retirement is held up; will try again", "node", name)
		}
		queue.Done(name)
	}
}

func (c *Controller) sync(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if node, err := c.nodes.Get(name); err == nil {
		c.departed.Delete(name)
		return c.retire(ctx, node)
	}
	return c.sweepAfterDeparture(ctx, name)
}

func (c *Controller) attachedTo(node *v1.Node) []string {
	names, _ := c.attachments.IndexKeys(byNode, node.Name) // New added the index
	return names
}
