package distro

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"

	"github.com/cloudhook-dev/cloudhook/bootstrap/internal/hostfs"
	"github.com/cloudhook-dev/cloudhook/systemd"
)

const (
	eksEnvironmentFile = "/etc/eks/kubelet/environment"
	eksConfig          = "/etc/kubernetes/kubelet/config.json"
)

// inspectEKS reads what nodeadm wrote. The cluster's IAM mapping fixes the
// node's name, so the handover checks it and overrides nothing.
func inspectEKS(root hostfs.Root) (*Kubelet, error) {
	variables, err := readEnvironment(root, eksEnvironmentFile)
	if err != nil {
		return nil, err
	}
	content, err := root.ReadOptional(eksConfig)
	if err != nil {
		return nil, err
	}
	var config struct{ ProviderID string }
	if len(content) > 0 && json.Unmarshal(content, &config) != nil {
		return nil, fmt.Errorf("%s is not valid JSON; run nodeadm init again", eksConfig)
	}
	arguments := systemd.SplitWords(variables["NODEADM_KUBELET_ARGS"])
	providerID := cmp.Or(flagValue(arguments, "provider-id"), config.ProviderID)

	kubelet := plainKubelet(root, EKS, systemd.Service{Command: arguments}, []string{"/var/lib/kubelet/kubeconfig"}, []string{"/var/lib/kubelet/bootstrap-kubeconfig"})
	kubelet.CanBootstrap = true // it logs in with the instance's role
	if name := flagValue(arguments, "hostname-override"); name != "" {
		kubelet.Choices = []Choice{{Name: name, Where: eksEnvironmentFile, Binding: true, Fixed: true}}
	}
	kubelet.Hand = func(identity Identity) (Handover, error) {
		var handover Handover
		switch {
		case providerID != "" && path.Base(providerID) != identity.InstanceID:
			return Handover{}, fmt.Errorf("nodeadm gives the kubelet the provider ID %q, but this is instance %s; run nodeadm init again", providerID, identity.InstanceID)
		case providerID == "" && len(arguments) > 0:
			handover.Warnings = append(handover.Warnings, "nodeadm gives the kubelet no provider ID; it should be "+identity.ProviderID)
		}
		if len(identity.NodeIPs) > 0 {
			handover.Warnings = append(handover.Warnings, "--node-ip is ignored: on EKS it belongs to nodeadm")
		}
		return handover, nil
	}
	return kubelet, nil
}
