package distro

import (
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/cloudhook-dev/cloudhook/bootstrap/internal/hostfs"
	"github.com/cloudhook-dev/cloudhook/systemd"
)

const (
	// OpenShift's node-name units leave this file alone once it has a name.
	openShiftNodeEnv = "/etc/kubernetes/node.env"
	// The on-premises kubelet unit has no --provider-id.
	openShiftConfig = "/etc/openshift/kubelet.conf.d/90-cloudhook.conf"

	openShiftName = "KUBELET_NODE_NAME"
	header        = "# Written by cloudhook before each start of the kubelet.\n"
)

func inspectOpenShift(root hostfs.Root) (*Kubelet, error) {
	service, err := systemd.LoadService(root, kubeletUnit, root.Hostname(), "/etc/kubernetes/kubelet-env")
	if err != nil {
		return nil, err
	}
	nodeEnv, err := readEnvironment(root, openShiftNodeEnv)
	if err != nil {
		return nil, err
	}
	kubelet := plainKubelet(root, OpenShift, service, []string{"/var/lib/kubelet/kubeconfig"}, []string{"/etc/kubernetes/kubeconfig"})
	kubelet.Dirs = []string{path.Dir(openShiftNodeEnv), path.Dir(openShiftConfig)}
	kubelet.NameFiles = existing(root, openShiftNodeEnv, openShiftConfig)

	if name := nodeEnv[openShiftName]; name != "" && !strings.HasPrefix(root.Line(openShiftNodeEnv), header) {
		kubelet.Choices = append(kubelet.Choices, choiceIn(root, openShiftNodeEnv, name))
	}
	if name := service.Environment[openShiftName]; name.Value != "" && name.File != openShiftNodeEnv {
		kubelet.Choices = append(kubelet.Choices, choiceIn(root, name.File, name.Value))
	}
	kubelet.Hand = func(identity Identity) (Handover, error) { return handOpenShift(maps.Clone(nodeEnv), identity) }
	return kubelet, nil
}

// handOpenShift leaves --cloud-provider to the cluster, which renders the unit.
func handOpenShift(nodeEnv map[string]string, identity Identity) (Handover, error) {
	handover := Handover{Variables: map[string]string{openShiftName: identity.NodeName, "KUBELET_PROVIDERID": identity.ProviderID}}
	maps.Copy(nodeEnv, handover.Variables)
	encoded, err := systemd.EncodeEnvironment(nodeEnv)
	if err != nil {
		return Handover{}, fmt.Errorf("%s: %w", openShiftNodeEnv, err)
	}
	handover.Files = map[string][]byte{openShiftNodeEnv: append([]byte(header), encoded...)}

	onPremises := identity.Provider != "aws" && identity.Provider != "azure"
	if onPremises {
		handover.Files[openShiftConfig] = fmt.Appendf([]byte(header),
			"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nproviderID: %q\n", identity.ProviderID)
	}
	switch {
	case len(identity.NodeIPs) == 0:
	case onPremises:
		handover.Warnings = []string{"--node-ip is ignored: on this platform it belongs to nodeip-configuration.service"}
	default:
		handover.Variables["KUBELET_NODE_IP"] = identity.NodeIPs[0]
		handover.Variables["KUBELET_NODE_IPS"] = strings.Join(identity.NodeIPs, ",")
	}
	return handover, nil
}
