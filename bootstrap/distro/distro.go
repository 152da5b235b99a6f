// Package distro knows where each Kubernetes distribution keeps its kubelet's
// name and credentials, and how it takes an identity. It only reads: the files
// that it plans are written by the caller.
package distro

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/cloudhook-dev/cloudhook/bootstrap/internal/hostfs"
	"github.com/cloudhook-dev/cloudhook/systemd"
)

// Name is a value of --distro.
type Name string

// The distributions.
const (
	Auto      Name = "auto"
	Generic   Name = "generic"
	Kubeadm   Name = "kubeadm"
	OpenShift Name = "openshift"
	K3s       Name = "k3s"
	RKE2      Name = "rke2"
	EKS       Name = "eks"
)

// Names lists the values of --distro.
func Names() []Name { return []Name{Auto, Generic, Kubeadm, OpenShift, K3s, RKE2, EKS} }

// Units lists the services that run a kubelet in any distribution.
func Units() []string {
	return slices.Concat([]string{kubeletUnit}, rancherUnits(K3s), rancherUnits(RKE2))
}

// Identity is what a kubelet is to be told.
type Identity struct {
	Provider, InstanceID string
	NodeName, ProviderID string
	NodeIPs              []string
}

// Choice is a node name that the distribution or the administrator has set.
type Choice struct {
	Name string
	// Where names the file or setting, for messages.
	Where string
	// Stamp changes whenever the choice is made again, even with the same name.
	Stamp string
	// Binding means that the cluster expects this name: giving the kubelet
	// another would make its join fail.
	Binding bool
	// Implicit means that Where holds no name, and stands for the OS hostname at
	// the time that it was written. Name is today's.
	Implicit bool
	// Fixed means that nothing that cloudhook writes can override it.
	Fixed bool
}

// Handover is how an identity reaches the kubelet.
type Handover struct {
	// Variables go into [systemd.EnvironmentFile].
	Variables map[string]string
	// Files holds the distribution's own files, by path.
	Files    map[string][]byte
	Warnings []string
}

// Kubelet is a machine's kubelet as its files show it now. All paths are
// absolute, as the machine sees them.
type Kubelet struct {
	Distro Name
	// Units are the services that may run it.
	Units []string
	// Environment is that of its service without cloudhook.
	Environment map[string]systemd.Variable
	// Choices has the strongest first.
	Choices []Choice

	Kubeconfig, ClientCertificate string
	// Credentials are its certificates and keys that exist, without Kubeconfig.
	Credentials []string
	// CanBootstrap means that it can get new credentials by itself.
	CanBootstrap bool
	// NameFiles hold a name, and are written again when the machine next joins.
	NameFiles []string
	// Dirs are where a [Handover] puts files.
	Dirs []string

	// Hand plans how to give this kubelet an identity.
	Hand func(Identity) (Handover, error)
}

// Inspect reads the kubelet of the machine whose files lie under the absolute
// path rootDir, or at "/" if that is empty.
func Inspect(rootDir string, name Name) (*Kubelet, error) {
	root := hostfs.Root(rootDir)
	if name == Auto || name == "" {
		name = detect(root)
	}
	switch name {
	case Generic, Kubeadm:
		return inspectFlags(root, name)
	case OpenShift:
		return inspectOpenShift(root)
	case K3s, RKE2:
		return inspectRancher(root, name)
	case EKS:
		return inspectEKS(root)
	}
	return nil, fmt.Errorf("unknown distribution %q: use one of %v", name, Names())
}

func detect(root hostfs.Root) Name {
	has := func(program string, paths ...string) bool {
		for _, dir := range []string{"/usr/bin/", "/usr/local/bin/", "/opt/bin/"} {
			paths = append(paths, dir+program)
		}
		return slices.ContainsFunc(paths, root.Exists)
	}
	const kubeadmDropIn = "/systemd/system/kubelet.service.d/10-kubeadm.conf"
	release, _ := systemd.ParseEnvironment([]byte(root.Line("/etc/os-release")))
	switch {
	case root.Exists(kubeadmFlagsFile):
		return Kubeadm
	case release["ID"] == "rhcos", release["OPENSHIFT_VERSION"] != "", has("machine-config-daemon", "/etc/machine-config-daemon", "/etc/mco", openShiftNodeEnv):
		return OpenShift
	case has("nodeadm", eksEnvironmentFile):
		return EKS
	case has("rke2", "/etc/rancher/rke2", "/opt/rke2/bin/rke2"):
		return RKE2
	case has("k3s", "/etc/rancher/k3s"):
		return K3s
	case has("kubeadm", "/etc"+kubeadmDropIn, "/usr/lib"+kubeadmDropIn, "/lib"+kubeadmDropIn):
		return Kubeadm
	}
	return Generic
}

func choiceIn(root hostfs.Root, file, name string) Choice {
	choice := Choice{Name: name, Where: file, Stamp: file + " " + name}
	if info, err := fs.Stat(root, file); err == nil {
		choice.Stamp = fmt.Sprintf("%s %d", file, info.ModTime().UnixNano())
	}
	return choice
}

func existing(root hostfs.Root, patterns ...string) []string {
	var files []string
	for _, pattern := range patterns {
		files = append(files, root.Glob(pattern)...)
	}
	return files
}

// cutFlag returns the last value of a flag, and the arguments without it.
func cutFlag(arguments []string, name string) (value string, rest []string) {
	for i := 0; i < len(arguments); i++ {
		flag, inline, hasValue := strings.Cut(arguments[i], "=")
		switch {
		case strings.ReplaceAll(flag, "_", "-") != "--"+name:
			rest = append(rest, arguments[i])
		case hasValue:
			value = inline
		case i+1 < len(arguments):
			i++
			value = arguments[i]
		}
	}
	return value, rest
}

func flagValue(arguments []string, name string) string {
	value, _ := cutFlag(arguments, name)
	return value
}
