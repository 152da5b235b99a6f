package manager

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// newNodeInformer differs from client-go's in that it never holds all Nodes
// whole, which would take several times the memory of everything else.
func newNodeInformer(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
	informer := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(nodeSource(client), client), &v1.Node{}, resync, cache.Indexers{})
	// SetTransform fails only once the informer has started.
	_ = informer.SetTransform(func(object any) (any, error) {
		if node, ok := object.(*v1.Node); ok {
			trim(node)
		}
		return object, nil
	})
	return informer
}

func nodeSource(client kubernetes.Interface) *cache.ListWatch {
	nodes := client.CoreV1().Nodes()
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// Only a read of the latest version is sure to come in pages.
			options.ResourceVersion, options.ResourceVersionMatch = "", ""
			page, err := nodes.List(ctx, options)
			if err != nil {
				return nil, err
			}
			for i := range page.Items {
				trim(&page.Items[i])
			}
			return page, nil
		},
		WatchFuncWithContext: nodes.Watch,
	}
}

// trim drops the bulk of a Node. No controller reads these fields, and an
// update that omits them leaves them as they are.
func trim(node *v1.Node) { node.ManagedFields, node.Status.Images = nil, nil }
