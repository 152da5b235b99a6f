package distro_test

import (
	"fmt"
	"os"

	"github.com/cloudhook-dev/cloudhook/bootstrap/distro"
)

func ExampleInspect() {
	root, _ := os.MkdirTemp("", "image")
	defer os.RemoveAll(root)

	kubelet, _ := distro.Inspect(root, distro.K3s)
	handover, _ := kubelet.Hand(distro.Identity{NodeName: "worker-1", ProviderID: "aws:///us-east-2a/i-0abc"})
	for path, content := range handover.Files {
		fmt.Printf("%s\n%s", path, content)
	}
	// Output:
	// /etc/rancher/k3s/config.yaml.d/zz-cloudhook.yaml
	// # Written by cloudhook before each start of the kubelet.
	// node-name: "worker-1"
	// kubelet-arg+:
	//   - "provider-id=aws:///us-east-2a/i-0abc"
	//   - "cloud-provider=external"
}
