package nutanix

import (
	"context"
	"fmt"

	"github.com/cloudhook-dev/cloudhook/nodename"
	"github.com/cloudhook-dev/cloudhook/providers"
)

func ExampleBoot_Fetch() {
	drive := func(string) ([]byte, error) {
		return []byte(`{"hostname": "worker-x54mr", "uuid": "made up by the provisioner"}`), nil
	}
	guest := providers.Guest{SystemUUID: "6f4cd262-7703-4126-8c1e-5999c7bf1484", Hostname: "localhost", ReadConfigDrive: drive}
	metadata, _ := Boot{}.Fetch(context.Background(), guest)
	name, _ := metadata.Names.Choose(nodename.Auto)
	fmt.Println(name, metadata.ProviderID)
	// Output: worker-x54mr nutanix://6f4cd262-7703-4126-8c1e-5999c7bf1484
}
