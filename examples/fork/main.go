// Command fork is a cloud controller manager for OpenStack alone, with all of
// cloudhook's controllers and one of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/component-base/cli"

	"github.com/cloudhook-dev/cloudhook/ccm"
	"github.com/cloudhook-dev/cloudhook/ccm/manager"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/openstack/openstackapi"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "fork:", err)
		if errors.Is(err, manager.ErrUsage) {
			os.Exit(2)
		}
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cmd, err := manager.NewCommand(ctx, manager.Options{
		Name:        "fork",
		Version:     "v0.1.0",
		Connect:     connect,
		Controllers: append(ccm.Controllers(), ccm.Controller{Name: "team-label", New: newTeamLabeller}),
	})
	if err != nil {
		return err
	}
	return cli.RunNoErrOutput(cmd)
}

func connect(ctx context.Context, name string, options providers.Options) (providers.Cloud, error) {
	if name != "openstack" {
		return nil, fmt.Errorf("--cloud-provider is %q; this program knows only openstack", name)
	}
	cloud, err := openstackapi.New(ctx, options)
	if err != nil {
		return nil, err
	}
	return cloud, nil
}
