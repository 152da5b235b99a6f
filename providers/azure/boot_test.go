package azure

import (
	"context"
	"fmt"
	"net/http"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/guest"
)

func ExampleBoot_Fetch() {
	imds := guest.NewService(cloudsim.Machine{
		Cloud: "azure", ID: "02aab8a4-74ef-476e-8182-f6d2ba4166a6", Spec: cloudsim.Spec{Name: "Prod-1", Hostname: "web1"},
		ResourceID: "/subscriptions/S/resourceGroups/Prod/providers/Microsoft.Compute/virtualMachines/Prod-1",
	})
	metadata, _ := Boot{}.Fetch(context.Background(), providers.Guest{HTTP: &http.Client{Transport: cloudsim.Transport(imds)}, MetadataURL: "http://127.0.0.1:1"})
	name, _ := metadata.Names.Choose(nodename.Auto)
	fmt.Println(name, metadata.ProviderID)
	// Output: prod-1 azure:///subscriptions/S/resourceGroups/prod/providers/Microsoft.Compute/virtualMachines/Prod-1
}
