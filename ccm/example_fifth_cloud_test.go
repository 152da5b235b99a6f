package ccm_test

import (
	"context"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cloudhook-dev/cloudhook/ccm"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// rack is a fifth cloud: five methods that report facts. A real one would send
// each request through providers.Do.
type rack []*providers.Instance

func (rack) Traits() providers.Traits              { return providers.Traits{Name: "rack"} }
func (rack) Scope(context.Context) (string, error) { return "basement", nil }

func (rack) ParseProviderID(providerID string) (string, error) {
	if !strings.HasPrefix(providerID, "rack://") {
		return "", providers.ErrForeign
	}
	return providerID, nil
}

func (r rack) List(context.Context) ([]*providers.Instance, error) { return r, nil }

func (r rack) Get(_ context.Context, providerID string) (*providers.Instance, error) {
	for _, instance := range r {
		if instance.ProviderID == providerID {
			return instance, nil
		}
	}
	return nil, providers.ErrNotFound
}

func Example_fifthCloud() {
	cloud := rack{{ID: "7", ProviderID: "rack://7", State: providers.Running, Zone: "top-shelf", Names: nodename.Candidates{Hostname: "Web-1.lan"}}}
	factory := informers.NewSharedInformerFactory(fake.NewClientset(), 0)
	instances, _ := ccm.NewProvider(inventory.New(cloud, inventory.Options{}), factory, ccm.Options{}).InstancesV2()

	metadata, err := instances.InstanceMetadata(context.Background(), &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "web-1"}})
	if err != nil {
		panic(err)
	}
	fmt.Println(metadata.ProviderID, metadata.Zone)
	// Output: rack://7 top-shelf
}
