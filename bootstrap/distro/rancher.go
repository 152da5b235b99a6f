package distro

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/cloudhook-dev/cloudhook/bootstrap/internal/hostfs"
	"github.com/cloudhook-dev/cloudhook/internal/configfile"
	"github.com/cloudhook-dev/cloudhook/systemd"
)

func rancherUnits(name Name) []string {
	if name == K3s {
		return []string{"k3s.service", "k3s-agent.service"}
	}
	return []string{"rke2-server.service", "rke2-agent.service"}
}

// rancherConfig is what matters here of config.yaml and config.yaml.d.
type rancherConfig struct {
	NodeName   string `yaml:"node-name"`
	DataDir    string `yaml:"data-dir"`
	WithNodeID string `yaml:"with-node-id"`

	nameFile string
}

// inspectRancher reads k3s or RKE2, where the command line beats the
// configuration files, the last of which beats the environment.
func inspectRancher(root hostfs.Root, name Name) (*Kubelet, error) {
	kubelet := &Kubelet{Distro: name, Units: rancherUnits(name), Environment: map[string]systemd.Variable{}}
	var arguments []string
	for _, unit := range kubelet.Units {
		service, err := systemd.LoadService(root, unit, root.Hostname())
		if err != nil {
			return nil, err
		}
		for _, argument := range service.Arguments() {
			arguments = append(arguments, longRancherFlag(argument))
		}
		maps.Copy(kubelet.Environment, service.Environment)
	}
	prefix := strings.ToUpper(string(name))
	main := cmp.Or(flagValue(arguments, "config"), kubelet.Environment[prefix+"_CONFIG_FILE"].Value, "/etc/rancher/"+string(name)+"/config.yaml")
	ours := main + ".d/zz-cloudhook.yaml"
	config, err := readRancherConfig(root, main, ours)
	if err != nil {
		return nil, err
	}

	if nodeName := flagValue(arguments, "node-name"); nodeName != "" {
		kubelet.Choices = append(kubelet.Choices, Choice{Name: nodeName, Where: "the command line of " + string(name), Binding: true, Fixed: true})
	}
	if config.NodeName != "" {
		kubelet.Choices = append(kubelet.Choices, choiceIn(root, config.nameFile, config.NodeName))
	}
	if variable := kubelet.Environment[prefix+"_NODE_NAME"]; variable.Value != "" {
		kubelet.Choices = append(kubelet.Choices, choiceIn(root, variable.File, variable.Value))
	}

	agent := cmp.Or(flagValue(arguments, "data-dir"), config.DataDir, kubelet.Environment[prefix+"_DATA_DIR"].Value, "/var/lib/rancher/"+string(name)) + "/agent/"
	kubelet.Kubeconfig, kubelet.ClientCertificate = agent+"kubelet.kubeconfig", agent+"client-kubelet.crt"
	kubelet.Credentials = existing(root, agent+"client-kubelet.crt", agent+"client-kubelet.key",
		agent+"serving-kubelet.crt", agent+"serving-kubelet.key", "/etc/rancher/node/password")
	kubelet.CanBootstrap = true // it cannot start at all without the cluster's token
	kubelet.NameFiles, kubelet.Dirs = existing(root, ours), []string{path.Dir(ours)}

	kubelet.Hand = func(identity Identity) (Handover, error) {
		// Without the "+" our list would replace the administrator's.
		file := fmt.Appendf([]byte(header), "node-name: %q\nkubelet-arg+:\n  - %q\n  - \"cloud-provider=external\"\n", identity.NodeName, "provider-id="+identity.ProviderID)
		if len(identity.NodeIPs) > 0 {
			file = fmt.Appendf(file, "node-ip: %q\n", strings.Join(identity.NodeIPs, ","))
		}
		// The suffix would be added again to the name in the certificate.
		if on, _ := strconv.ParseBool(config.WithNodeID); on || config.WithNodeID == "yes" {
			file = append(file, "with-node-id: false\n"...)
		}
		if slices.ContainsFunc(arguments, turnsOnNodeID) {
			return Handover{}, fmt.Errorf("--with-node-id would change the node name: remove it from the command line of %s", name)
		}
		handover := Handover{Files: map[string][]byte{ours: file}}
		if flagValue(arguments, "kubelet-arg") != "" {
			handover.Warnings = []string{"--kubelet-arg on the command line can displace the provider ID: move it to " + main}
		}
		return handover, nil
	}
	return kubelet, nil
}

// longRancherFlag spells -d, -c and -flag as --data-dir, --config and --flag.
func longRancherFlag(argument string) string {
	if !strings.HasPrefix(argument, "-") {
		return argument
	}
	flag := strings.TrimLeft(argument, "-")
	switch name, _, _ := strings.Cut(flag, "="); name {
	case "c":
		return "--config" + flag[1:]
	case "d":
		return "--data-dir" + flag[1:]
	}
	return "--" + flag
}

func turnsOnNodeID(argument string) bool {
	flag, value, _ := strings.Cut(argument, "=")
	on, _ := strconv.ParseBool(cmp.Or(value, "true"))
	return on && flag == "--with-node-id"
}

func readRancherConfig(root hostfs.Root, main, ours string) (rancherConfig, error) {
	var merged rancherConfig
	for _, file := range existing(root, main, main+".d/*.y*ml") {
		if file == ours {
			continue
		}
		content, err := root.ReadFile(file)
		if err != nil {
			return merged, err
		}
		if content, err = configfile.Clean(content); err != nil {
			return merged, fmt.Errorf("%s: %w", file, err)
		}
		var config rancherConfig
		if yaml.Unmarshal(content, &config) != nil {
			// The decoder's message may quote the cluster's token.
			return merged, fmt.Errorf("%s is not a valid configuration: check its YAML, and that node-name and data-dir are single values", file)
		}
		if config.NodeName != "" {
			merged.NodeName, merged.nameFile = config.NodeName, file
		}
		merged.DataDir, merged.WithNodeID = cmp.Or(config.DataDir, merged.DataDir), cmp.Or(config.WithNodeID, merged.WithNodeID)
	}
	return merged, nil
}
