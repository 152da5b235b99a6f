//go:build bench

package upstream

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	upstreamaws "k8s.io/cloud-provider-aws/pkg/providers/v1"
	"k8s.io/klog/v2"

	"github.com/cloudhook-dev/cloudhook/ccm"
	"github.com/cloudhook-dev/cloudhook/ccm/inventory"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/aws/awsapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/awssim"
)

var refuseNames sync.Once

// serve serves the simulator on loopback, points the SDK's environment at it,
// and returns the cloud.conf that both providers read.
func serve(t testing.TB, simulator *awssim.Simulator) (configFile string) {
	klog.SetLogger(logr.Discard())
	// A client that misses an override must fail here, and not reach AWS.
	refuseNames.Do(func() {
		net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("only the simulator may be reached")
		}}
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server, err := cloudsim.Serve(listener, simulator)
	must(t, err)
	t.Cleanup(server.Close)
	config, err := simulator.WriteConfig(t.TempDir(), server.Endpoint)
	must(t, err)
	for _, pair := range append(config.Env, "AWS_ACCESS_KEY_ID=", "AWS_PROFILE=", "AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONFIG_FILE=/dev/null", "HTTPS_PROXY=", "https_proxy=") {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	return config.File
}

func newUpstream(t testing.TB, configFile string) cloudprovider.InstancesV2 {
	cloud, err := cloudprovider.InitCloudProvider(upstreamaws.ProviderName, configFile)
	must(t, err)
	instances, _ := cloud.InstancesV2()
	return instances
}

func newOurs(t testing.TB, configFile string, nodes corelisters.NodeLister) cloudprovider.InstancesV2 {
	cloud, err := awsapi.New(t.Context(), providers.Options{ConfigFile: configFile})
	must(t, err)
	return ccm.NewInstances(inventory.New(cloud, inventory.Options{}), nodes, ccm.Options{})
}

func notReadyNode(name, providerID string) *v1.Node {
	created := metav1.NewTime(time.Now().Add(-time.Hour))
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(cloudsim.UUID(name)), CreationTimestamp: created},
		Spec:       v1.NodeSpec{ProviderID: providerID},
		Status: v1.NodeStatus{Conditions: []v1.NodeCondition{
			{Type: v1.NodeReady, Status: v1.ConditionUnknown, LastHeartbeatTime: created, LastTransitionTime: created},
		}},
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
