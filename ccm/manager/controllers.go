package manager

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	appconfig "k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	genericapp "k8s.io/controller-manager/app"
	genericcontroller "k8s.io/controller-manager/controller"

	"github.com/cloudhook-dev/cloudhook/ccm"
	"github.com/cloudhook-dev/cloudhook/ccm/controller"
)

// constructors returns every controller that --controllers can name.
func (m *manager) constructors() map[string]app.ControllerInitFuncConstructor {
	constructors := map[string]app.ControllerInitFuncConstructor{}
	for _, name := range []string{names.CloudNodeController, names.CloudNodeLifecycleController} {
		constructors[name] = app.DefaultInitFuncConstructors[name]
	}
	for _, c := range m.Controllers {
		constructors[c.Name] = app.ControllerInitFuncConstructor{
			InitContext: app.ControllerInitContext{ClientName: "cloudhook-" + c.Name},
			Constructor: func(init app.ControllerInitContext, completed *appconfig.CompletedConfig, _ cloudprovider.Interface) app.InitFunc {
				return func(ctx context.Context, _ genericapp.ControllerContext) (genericcontroller.Interface, bool, error) {
					return nil, true, m.start(ctx, c, init.ClientName, completed)
				}
			},
		}
	}
	return constructors
}

func (m *manager) start(ctx context.Context, c ccm.Controller, clientName string, completed *appconfig.CompletedConfig) error {
	// A client of its own keeps one controller's backlog from delaying another.
	client, err := completed.ClientBuilder.Client(clientName)
	if err != nil {
		return fmt.Errorf("make a client for %s: %w", c.Name, err)
	}
	runner, err := c.New(controller.Env{
		Client:    client,
		Informers: completed.SharedInformers,
		Recorder:  completed.EventBroadcaster.NewRecorder(scheme.Scheme, v1.EventSource{Component: clientName}),
		Namespace: m.namespace(),
		Mode: func() controller.Mode {
			if c.Mode == nil {
				return controller.On
			}
			return c.Mode(m.config.Config().Modes)
		},
	}, m.inventory, m.config.Config())
	if err != nil {
		return fmt.Errorf("set up %s: %w", c.Name, err)
	}
	go runner.Run(ctx)
	return nil
}

// runs reports whether the program has the named controller and --controllers allows it.
func (m *manager) runs(completed *appconfig.CompletedConfig, name string) bool {
	return slices.ContainsFunc(m.Controllers, func(c ccm.Controller) bool { return c.Name == name }) &&
		genericapp.IsControllerEnabled(name, app.ControllersDisabledByDefault, completed.ComponentConfig.Generic.Controllers)
}
