package main

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/cloudhook-dev/cloudhook/ccm/config"
	"github.com/cloudhook-dev/cloudhook/ccm/controller"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/openstacksim"
)

func TestNodeGetsItsServersTeam(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		simulator := openstacksim.New()
		server := simulator.Fleet().Launch(cloudsim.Spec{Tags: map[string]string{"team": "search"}})
		cloudConfig, err := simulator.WriteConfig(t.TempDir(), cloudsim.InMemory)
		must(err)
		cloud, err := connect(ctx, "openstack", providers.Options{ConfigFile: cloudConfig.File, Transport: cloudsim.Transport(simulator)})
		must(err)

		client := fake.NewClientset(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: server.NodeName}, Spec: v1.NodeSpec{ProviderID: server.ProviderID}})
		env := controller.Env{Client: client, Informers: informers.NewSharedInformerFactory(client, 0)}
		labeller, err := newTeamLabeller(env, inventory.New(cloud, inventory.Options{}), config.Default())
		must(err)
		env.Informers.Start(ctx.Done())
		go labeller.Run(ctx)
		time.Sleep(2 * interval)

		node, err := client.CoreV1().Nodes().Get(ctx, server.NodeName, metav1.GetOptions{})
		must(err)
		if team := node.Labels[teamLabel]; team != "search" {
			t.Errorf("the Node's team is %q", team)
		}
	})
}
