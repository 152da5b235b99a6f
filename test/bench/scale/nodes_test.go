//go:build bench

package scale

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cloudhook-dev/cloudhook/ccm/verdict"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/kubesim"
)

// mostImages is how many a kubelet reports by default.
const mostImages = 50

// registered returns a Node with all that a kubelet and the usual add-ons put on it.
func registered(machine cloudsim.Machine) *v1.Node {
	node := kubesim.NodeOf(machine)
	maps.Copy(node.Labels, map[string]string{
		v1.LabelArchStable: "amd64", v1.LabelOSStable: "linux", "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux",
		"node-role.kubernetes.io/worker": "", "example.com/pool": "general-purpose", "topology.csi.example.com/zone": machine.ZoneName,
	})
	node.Annotations = map[string]string{
		"csi.volume.kubernetes.io/nodeid":                        fmt.Sprintf(`{"disk.csi.example.com":%q}`, machine.ID),
		"cluster.x-k8s.io/cluster-name":                          "demo",
		"cluster.x-k8s.io/machine":                               machine.Name,
		"node.alpha.kubernetes.io/ttl":                           "300",
		"volumes.kubernetes.io/controller-managed-attach-detach": "true",
	}
	node.Spec.PodCIDR = fmt.Sprintf("100.%d.%d.0/24", 64+machine.Serial/256, machine.Serial%256)

	status := &node.Status
	status.Capacity = v1.ResourceList{
		v1.ResourceCPU: resource.MustParse("16"), v1.ResourceMemory: resource.MustParse("64784932Ki"), v1.ResourcePods: resource.MustParse("110"),
		v1.ResourceEphemeralStorage: resource.MustParse("104779756Ki"), "hugepages-1Gi": resource.MustParse("0"), "hugepages-2Mi": resource.MustParse("0"),
	}
	status.Allocatable = status.Capacity
	status.DaemonEndpoints.KubeletEndpoint.Port = 10250
	status.NodeInfo = v1.NodeSystemInfo{
		SystemUUID: machine.SystemUUID, MachineID: strings.ReplaceAll(machine.SystemUUID, "-", ""), BootID: cloudsim.UUID("boot", machine.ID),
		KernelVersion: "6.12.43+deb13-cloud-amd64", OSImage: "Debian GNU/Linux 13 (trixie)", ContainerRuntimeVersion: "containerd://2.1.4",
		KubeletVersion: "v1.34.1", OperatingSystem: "linux", Architecture: "amd64",
	}
	ready := &status.Conditions[0]
	ready.Reason, ready.Message = "KubeletReady", "kubelet is posting ready status"
	for _, kind := range []v1.NodeConditionType{v1.NodeMemoryPressure, v1.NodeDiskPressure, v1.NodePIDPressure, v1.NodeNetworkUnavailable} {
		condition := status.Conditions[0]
		condition.Type, condition.Status = kind, v1.ConditionFalse
		condition.Reason, condition.Message = "KubeletHasNo"+string(kind), "kubelet has enough of this resource available"
		status.Conditions = append(status.Conditions, condition)
	}
	return node
}

// images is the bulk of a Node that has run for a while.
var images = func() (images []v1.ContainerImage) {
	for i := range mostImages {
		name := fmt.Sprintf("registry.example.com/platform/service-%d", i)
		images = append(images, v1.ContainerImage{
			Names:     []string{fmt.Sprintf("%s@sha256:%x", name, sha256.Sum256([]byte(name))), name + ":v1.24.3"},
			SizeBytes: 120_000_000,
		})
	}
	return images
}()

// established returns a Node as the controller manager leaves it. Having it
// initialise thousands would take many minutes at its default API rate.
func established(machine cloudsim.Machine, instance *providers.Instance, scopeDigest string) *v1.Node {
	node := registered(machine)
	node.Spec.Taints = nil
	maps.Copy(node.Labels, instance.Labels)
	maps.Copy(node.Labels, verdict.Record{InstanceID: instance.ID, ScopeDigest: scopeDigest, SystemUUID: machine.SystemUUID}.Labels())
	maps.Copy(node.Labels, map[string]string{
		v1.LabelTopologyZone: instance.Zone, v1.LabelTopologyRegion: instance.Region, v1.LabelInstanceTypeStable: instance.Type,
		v1.LabelFailureDomainBetaZone: instance.Zone, v1.LabelFailureDomainBetaRegion: instance.Region, v1.LabelInstanceType: instance.Type,
	})
	for _, address := range instance.Addresses {
		node.Status.Addresses = append(node.Status.Addresses, v1.NodeAddress{Type: v1.NodeAddressType(address.Type), Address: address.Value})
	}
	return node
}
