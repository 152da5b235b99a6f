package distro

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cloudhook-dev/cloudhook/bootstrap/internal/hostfs"
	"github.com/cloudhook-dev/cloudhook/systemd"
)

const (
	kubeletUnit      = "kubelet.service"
	kubeadmFlagsFile = "/var/lib/kubelet/kubeadm-flags.env"
	extraArgs        = "KUBELET_EXTRA_ARGS"
)

// plainKubelet reads what all distributions with a kubelet.service share. The
// two lists hold the usual paths, for a unit that does not name them.
func plainKubelet(root hostfs.Root, name Name, service systemd.Service, kubeconfigs, bootstrapKubeconfigs []string) *Kubelet {
	arguments := service.Arguments()
	pick := func(flag string, usual []string) string {
		return cmp.Or(flagValue(arguments, flag), usual[max(slices.IndexFunc(usual, root.Exists), 0)])
	}
	pki := cmp.Or(flagValue(arguments, "cert-dir"), "/var/lib/kubelet/pki")
	return &Kubelet{
		Distro:            name,
		Units:             []string{kubeletUnit},
		Environment:       service.Environment,
		Kubeconfig:        pick("kubeconfig", kubeconfigs),
		ClientCertificate: pki + "/kubelet-client-current.pem",
		Credentials: existing(root, pki+"/kubelet-client*.pem", pki+"/kubelet-client.crt", pki+"/kubelet-client.key",
			pki+"/kubelet-server*.pem", pki+"/kubelet.crt", pki+"/kubelet.key"),
		CanBootstrap: root.Exists(pick("bootstrap-kubeconfig", bootstrapKubeconfigs)),
	}
}

// inspectFlags reads a kubelet that takes its identity as flags.
func inspectFlags(root hostfs.Root, name Name) (*Kubelet, error) {
	hostname := root.Hostname()
	service, err := systemd.LoadService(root, kubeletUnit, hostname, "/etc/default/kubelet", "/etc/sysconfig/kubelet")
	if err != nil {
		return nil, err
	}
	kubelet := plainKubelet(root, name, service,
		[]string{"/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/kubeconfig"},
		[]string{"/etc/kubernetes/bootstrap-kubelet.conf", "/var/lib/kubelet/bootstrap-kubeconfig"})

	if name == Kubeadm && root.Exists(kubeadmFlagsFile) {
		variables, err := readEnvironment(root, kubeadmFlagsFile)
		if err != nil {
			return nil, err
		}
		override := flagValue(systemd.SplitWords(variables["KUBELET_KUBEADM_ARGS"]), "hostname-override")
		choice := choiceIn(root, kubeadmFlagsFile, cmp.Or(override, hostname))
		choice.Binding, choice.Implicit = true, override == ""
		kubelet.Choices, kubelet.NameFiles = []Choice{choice}, []string{kubeadmFlagsFile}
	}
	if len(service.Command) == 0 {
		service.Command = []string{"kubelet", "$" + extraArgs}
	}
	if choice := overrideIn(root, service); choice.Name != "" && choice.Where != kubeadmFlagsFile {
		kubelet.Choices = append(kubelet.Choices, choice)
	}
	kubelet.Hand = func(identity Identity) (Handover, error) { return handFlags(service, identity) }
	return kubelet, nil
}

// overrideIn returns the service's own --hostname-override and where it is set.
func overrideIn(root hostfs.Root, service systemd.Service) Choice {
	name, file := flagValue(service.Arguments(), "hostname-override"), kubeletUnit
	for _, list := range service.ListVariables() {
		if variable := service.Environment[list]; flagValue(systemd.SplitWords(variable.Value), "hostname-override") == name {
			file = variable.File
		}
	}
	return choiceIn(root, file, name)
}

// handFlags adds our flags to the administrator's, in the same variable: an
// environment file can only replace a value, and ours is the last one read.
func handFlags(service systemd.Service, identity Identity) (Handover, error) {
	flags := [][2]string{{"hostname-override", identity.NodeName}, {"provider-id", identity.ProviderID}, {"cloud-provider", "external"}}
	if len(identity.NodeIPs) > 0 {
		flags = append(flags, [2]string{"node-ip", strings.Join(identity.NodeIPs, ",")})
	}
	variable := extraArgs
	if lists := service.ListVariables(); len(lists) > 0 && !slices.Contains(lists, extraArgs) {
		variable = lists[len(lists)-1]
	}
	var handover Handover
	before, words := service.Arguments(), systemd.SplitWords(service.Environment[variable].Value)
	if own := service.Environment[variable]; strings.Contains(own.Value, "\u00a0") {
		handover.Warnings = append(handover.Warnings, fmt.Sprintf("%s in %s holds a no-break space, which does not separate flags", variable, own.File))
	}
	var ours []string
	for _, flag := range flags {
		if theirs := flagValue(before, flag[0]); theirs != "" && !strings.EqualFold(theirs, flag[1]) {
			handover.Warnings = append(handover.Warnings, fmt.Sprintf("the kubelet's own --%s=%s is overridden by %s", flag[0], theirs, flag[1]))
		}
		_, words = cutFlag(words, flag[0])
		ours = append(ours, "--"+flag[0]+"="+flag[1])
	}
	value := systemd.JoinWords(append(words, ours...))
	handover.Variables = map[string]string{variable: value}

	service.Environment = maps.Clone(service.Environment)
	service.Environment[variable] = systemd.Variable{Value: value}
	after, expands := service.Arguments(), len(service.ListVariables()) > 0
	if !expands && path.Base(service.Command[0]) != "kubelet" && flagValue(after, "hostname-override") == "" {
		handover.Warnings = append(handover.Warnings, fmt.Sprintf("%s runs %s, which must pass $%s on to the kubelet", kubeletUnit, service.Command[0], variable))
		return handover, nil
	}
	for _, flag := range flags {
		if !expands || !strings.EqualFold(flagValue(after, flag[0]), flag[1]) {
			return Handover{}, fmt.Errorf("%s would not take --%s=%s: end its ExecStart= with $%s", kubeletUnit, flag[0], flag[1], variable)
		}
	}
	return handover, nil
}

func readEnvironment(root hostfs.Root, file string) (map[string]string, error) {
	content, err := root.ReadOptional(file)
	if err != nil {
		return nil, err
	}
	variables, err := systemd.ParseEnvironment(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return variables, nil
}
