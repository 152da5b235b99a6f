// Package manager builds a complete cloud controller manager command, on
// k8s.io/cloud-provider/app, around any [providers.Cloud].
package manager

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	appconfig "k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	appoptions "k8s.io/cloud-provider/options"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/cloudhook-dev/cloudhook/ccm"
	"github.com/cloudhook-dev/cloudhook/ccm/config"
	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/providers"
)

// ErrUsage is wrapped by errors in flags or configuration, for which a program
// should exit with status 2.
var ErrUsage = errors.New("cannot start")

// Options describe the program.
type Options struct {
	// Name is the command's and, by default, its lease's, so that it can run
	// beside an upstream controller manager.
	Name string
	// Version is what --version prints.
	Version string
	// Connect returns the cloud that --cloud-provider names.
	Connect func(ctx context.Context, name string, options providers.Options) (providers.Cloud, error)
	// Controllers run beside upstream's two node controllers: usually
	// [ccm.Controllers] and any of a fork's own.
	Controllers []ccm.Controller
}

// manager holds what the command's stages hand to one another.
type manager struct {
	Options
	flags      *appoptions.CloudControllerManagerOptions
	configPath string

	config    *config.Live
	inventory *inventory.Inventory
}

// NewCommand returns a command with every standard flag and --cloudhook-config.
// It runs until ctx ends.
func NewCommand(ctx context.Context, options Options) (*cobra.Command, error) {
	flags, err := appoptions.NewCloudControllerManagerOptions()
	if err != nil {
		return nil, fmt.Errorf("set up the standard flags: %w", err)
	}
	flags.Generic.LeaderElection.ResourceName = options.Name
	m := &manager{Options: options, flags: flags}

	var own cliflag.NamedFlagSets
	own.FlagSet("cloudhook").StringVar(&m.configPath, "cloudhook-config", "", "Path to the cloudhook config: modes, pools and limits. Optional.")

	constructors := m.constructors()
	aliases := map[string]string{"cloud-node": names.CloudNodeController, "cloud-node-lifecycle": names.CloudNodeLifecycleController}
	cmd := app.NewCloudControllerManagerCommand(flags, m.newProvider, constructors, aliases, own, ctx.Done())
	cmd.Use = options.Name
	cmd.Long = "A cloud controller manager that initialises Nodes, and removes one only when its instance is confirmed gone."
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError(err) })
	cmd.Args = func(cmd *cobra.Command, args []string) error { return usageError(cobra.NoArgs(cmd, args)) }

	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if version := cmd.Flags().Lookup("version"); version.Changed && version.Value.String() != "false" {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), options.Name, options.Version)
			return err
		}
		// Upstream's hook for making the cloud cannot return an error.
		if err := errors.Join(flags.Validate(app.ControllerNames(constructors), nil, aliases, nil, nil), m.connect(ctx)); err != nil {
			return usageError(err)
		}
		go m.config.Run(ctx)
		return run(cmd, args)
	}
	return cmd, nil
}

func usageError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUsage, err)
}

// connect reads both config files and reports their mistakes together.
func (m *manager) connect(ctx context.Context) error {
	target := m.flags.KubeCloudShared.CloudProvider
	live, configErr := config.Open(m.configPath)
	if target.Name == "" {
		return configErr // the standard validation asks for the flag
	}
	settings := config.Default()
	if configErr == nil {
		settings = live.Config()
	}
	objects, clusterErr := m.objects()
	cloud, cloudErr := m.Connect(ctx, target.Name, providers.Options{ConfigFile: target.CloudConfigFile, Cluster: settings.Cluster.Instances, Objects: objects})
	if err := errors.Join(configErr, clusterErr, cloudErr); err != nil {
		return err
	}
	m.config = live
	m.inventory = inventory.New(cloud, inventory.Options{Limits: settings.Budget, Cluster: settings.Cluster.Instances})
	return ccm.CheckSelection(m.inventory, settings)
}

func (m *manager) objects() (providers.ObjectReader, error) {
	restConfig, err := clientcmd.BuildConfigFromFlags(m.flags.Master, m.flags.Generic.ClientConnection.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("find the cluster (outside a pod, give --kubeconfig): %w", err)
	}
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return nil, fmt.Errorf("make a client for the cluster: %w", err)
	}
	return controller.Objects(client), nil
}

func (m *manager) newProvider(completed *appconfig.CompletedConfig) cloudprovider.Interface {
	// Nobody has asked for Nodes yet, so every controller gets this informer.
	completed.SharedInformers.InformerFor(&v1.Node{}, newNodeInformer)
	return ccm.NewProvider(m.inventory, completed.SharedInformers, ccm.Options{KeepNodes: func() bool {
		return m.runs(completed, ccm.SuccessionController) && m.config.Config().Modes.Succession != controller.Off
	}})
}

// namespace is where the controllers keep their state.
func (m *manager) namespace() string {
	if namespace := os.Getenv("POD_NAMESPACE"); namespace != "" {
		return namespace
	}
	return m.flags.Generic.LeaderElection.ResourceNamespace
}
